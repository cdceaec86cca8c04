"""Kill processes and cut links at random moments of a consortium's joining and of its study."""

import hashlib
import math
import random
import shutil
import time
from collections import Counter

from tests.consortium.deployment import HUB, wait_for

AGENT = "site run site.toml"
_FAULTS_PER_STUDY = 4  # on average, in the messages of a study that nothing disturbs


class Chaos:
    """In a study, moments are counted in the messages that a site has sent, so that they fall inside it."""

    def __init__(self, deployment, seed):
        self._deployment, self._random = deployment, random.Random(seed)
        self._processes, self._listener = {}, None
        self._audit = deployment / deployment.names[0] / "state" / "audit.log"
        self._length = 0  # of an undisturbed study, in bytes of the audit log
        self._seconds = {}  # that each of a site's commands takes, undisturbed
        self._kinds = []
        self.faults, self.faults_in_joining = Counter(), Counter()

    def join(self, faults=0):
        """Set the consortium up afresh from invitations, with this many faults. The first must have none."""
        deployment = self._deployment
        for process in filter(None, (*self._processes.values(), self._listener)):
            _end(process)
        self._forget_all_but_the_folds()
        self._listener = deployment.open_doors().start(HUB, deployment.listen)
        steps = [(verb, name) for verb in ("join", "approve") for name in deployment.names]
        struck = Counter(self._random.choices(steps, k=faults))
        for verb, name in steps:
            what = (
                f"{name}.invitation"
                if verb == "join"
                else f"site.toml --fingerprint {deployment.fingerprint()}"
            )
            self._run(name, f"site {verb} {what}", struck[verb, name])
        self._processes = {name: deployment.start(name, AGENT) for name in deployment.names}

    def _forget_all_but_the_folds(self):
        shutil.rmtree(self._deployment / HUB / "consortium", ignore_errors=True)
        for name in self._deployment.names:
            shutil.rmtree(state := self._deployment / name / "state", ignore_errors=True)
            state.mkdir()
            (state / "secret").write_bytes(hashlib.sha256(name.encode()).digest())

    def _run(self, site, line, faults):
        """A command that is killed is typed again. Any other must succeed, whatever else goes wrong."""
        deployment, verb, start = self._deployment, line.split()[1], time.monotonic()
        command = deployment.start(site, line)
        while faults:
            time.sleep(self._random.uniform(0, self._seconds[verb]))
            if command.poll() is not None:  # too late, and so the fault falls in a repeat
                assert command.wait() == 0, deployment.log(site)
                self._seconds[verb] *= 0.8
                command = deployment.start(site, line)
                continue
            faults, kind = faults - 1, self._next_kind()
            if kind == "link":
                self._cut(self._random.choice([HUB, site]), self.faults_in_joining)
            elif kind == "site":
                _end(command)
                command = deployment.start(site, line)
            else:
                _end(self._listener)
                self._listener = deployment.start(HUB, deployment.listen)
            self.faults_in_joining.update([f"{kind}s killed"] * (kind != "link"))
        assert command.wait() == 0, deployment.log(site)
        assert self._listener.poll() is None, deployment.log(HUB)
        self._seconds[verb] = min(self._seconds.get(verb, math.inf), time.monotonic() - start)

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

    def _next_kind(self):
        self._kinds = self._kinds or self._random.sample(["coordinator", "site", "link"], 3)
        return self._kinds.pop()

    def _strike(self):
        kind, site = self._next_kind(), self._random.choice(self._deployment.names)
        if kind == "link":
            self._cut(self._random.choice([HUB, site]), self.faults)
        else:
            self._kill(HUB if kind == "coordinator" else site)

    def _cut(self, party, counts):
        """Now and then for so long that both ends give the connection up."""
        is_long = counts["short cuts"] > 4 * counts["long cuts"] + 2
        self._deployment.machines[party].cut()
        time.sleep(18 if is_long else self._random.uniform(0.1, 1))
        self._deployment.machines[party].mend()
        counts["long cuts" if is_long else "short cuts"] += 1

    def _kill(self, party):
        _end(self._processes[party])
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


def _end(process):
    process.kill()
    process.wait()
