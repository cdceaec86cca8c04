"""Kill processes and cut links at random moments of a consortium's study, again and again."""

import random
import time
from collections import Counter

from tests.consortium.deployment import HUB, wait_for

AGENT = "site run site.toml"
_FAULTS_PER_STUDY = 4  # on average, in the messages of a study that nothing disturbs


class Chaos:
    """Moments are counted in the messages that a site has sent, so that they fall inside the study."""

    def __init__(self, deployment, seed):
        self._deployment, self._random = deployment, random.Random(seed)
        self._processes = {name: deployment.start(name, AGENT) for name in deployment.names}
        self._audit = deployment / deployment.names[0] / "state" / "audit.log"
        self._length = 0  # of an undisturbed study, in bytes of the audit log
        self._kinds = []
        self.faults = Counter()

    def study(self, out, faults=0):
        """Run the study to its end, with at most this many faults. The first must have none."""
        self._out, self._finished, start = self._deployment / HUB / out, {}, self._sent()
        self._start(HUB)
        for _ in range(faults):
            moment = self._sent() + self._random.uniform(0, 2 * self._length / _FAULTS_PER_STUDY)
            wait_for(lambda moment=moment: self._has_ended() or self._sent() >= moment)
            if self._has_ended():
                break
            self._strike()
        wait_for(self._has_ended)
        assert (self._out / "results.json").exists(), self._deployment.log(HUB)
        self._length = self._length or self._sent() - start
        return self._deployment.model(out)

    def _strike(self):
        self._kinds = self._kinds or self._random.sample(["coordinator", "site", "link"], 3)
        kind, site = self._kinds.pop(), self._random.choice(self._deployment.names)
        if kind == "link":
            self._cut(self._random.choice([HUB, site]))
        else:
            self._kill(HUB if kind == "coordinator" else site)

    def _cut(self, party):
        """Now and then for so long that both ends give the connection up."""
        is_long = self.faults["short cuts"] > 4 * self.faults["long cuts"] + 2
        self._deployment.machines[party].cut()
        time.sleep(18 if is_long else self._random.uniform(0.1, 1))
        self._deployment.machines[party].mend()
        self.faults["long cuts" if is_long else "short cuts"] += 1

    def _kill(self, party):
        self._processes[party].kill()
        self._processes[party].wait()
        self.faults["coordinators killed" if party == HUB else "sites killed"] += 1
        if party != HUB or not (self._out / "results.json").exists():
            self._start(party)

    def _start(self, party):
        line = f"fit study.toml --out {self._out.name}" if party == HUB else AGENT
        self._processes[party] = self._deployment.start(party, line)

    def _sent(self):
        return self._audit.stat().st_size if self._audit.exists() else 0

    def _has_ended(self):
        """Meanwhile sees to it that no agent ends, and that no finished fit is recorded a second time."""
        for name in self._deployment.names:
            assert self._processes[name].poll() is None, self._deployment.log(name)
        try:
            records = {path: path.read_bytes() for path in self._out.glob("checkpoints/*/[!.]*_*")}
        except FileNotFoundError:  # they are being discarded
            records = {}
        for path, content in records.items():
            assert self._finished.setdefault(path, content) == content, f"{path} was fitted again"
        self.records_seen = len(self._finished)
        return self._processes[HUB].poll() is not None
