"""Drawing a site's pages: the study's report, from the results that came back, and the site's own.

The results are the coordinator's data, and could ask for a figure of any size. So the pages are drawn by a
process of their own, which has limits, and which the agent outlives.
"""

import os
import subprocess
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path

from federated.consortium.approvals import Approval
from federated.results.fields import Stored
from federated.results.own import Returned, read_own
from federated.text import printable

MOST_SECONDS = 600
MOST_BYTES = 8 << 30  # of address space, where the system can limit that
_LONGEST_CAUSE = 300


def last_change(files: Returned) -> float | None:
    """When what the pages are drawn from last changed, if a page is missing or older than that."""
    study, own = [files.results] * files.results.exists(), list(files.own_files().values())
    needs = {files.page: study, files.own_page: own + study * bool(own)}
    changed = {page: max(map(_time, sources)) for page, sources in needs.items() if sources}
    return max(changed.values()) if any(_time(page) < time for page, time in changed.items()) else None


def _time(path: Path) -> float:
    return path.stat().st_mtime if path.exists() else 0


def draw_apart(files: Returned, stop: threading.Event) -> list[str]:
    """Returns why any page could not be drawn."""
    command = [sys.executable, "-P", "-m", __name__, str(files.folder.absolute())]
    one_thread = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1")  # each reserves memory
    deadline, none = time.monotonic() + MOST_SECONDS, subprocess.DEVNULL
    with subprocess.Popen(
        command, stdin=none, stdout=subprocess.PIPE, stderr=none, env=os.environ | one_thread
    ) as child:
        try:
            while not stop.is_set() and time.monotonic() < deadline:
                with suppress(subprocess.TimeoutExpired):
                    faults = child.communicate(timeout=0.2)[0].decode(errors="replace").splitlines()
                    return faults + [f"The drawing ended with status {child.returncode}."] * bool(
                        child.returncode
                    )
        finally:
            child.kill()
    return [] if stop.is_set() else [f"The drawing took over {MOST_SECONDS} s."]


def draw(files: Returned) -> list[str]:
    """As `draw_apart`, in this process. The site's own page needs nothing from the coordinator."""
    from federated.report.folder import shareable_page
    from federated.results import comparison, folder
    from federated.storage.files import write_file

    faults, results = [], None
    try:
        files.page.unlink(missing_ok=True)  # an earlier run's must not pass for this one's
        if files.results.exists():
            found = (comparison if files.is_comparison else folder).read(files.results)
            write_file(files.page, shareable_page(found), durable=False)
            results = found
    except Exception as error:
        faults.append(f"The study's report cannot be drawn from what the coordinator sent: {error!r}")
    for beside in [results, None][not results :] if files.own_files() else ():
        try:
            write_file(files.own_page, _own_page(files, beside), durable=False)
            break
        except Exception as error:
            faults.append(
                f"This site's own page cannot be drawn{' beside the study’s' * bool(beside)}: {error!r}"
            )
    return [printable(fault[:_LONGEST_CAUSE]) for fault in faults]


def _own_page(files: Returned, results: Stored) -> bytes:
    from federated.analyses import find_analysis
    from federated.consortium.digests import spoken
    from federated.report.page.own import own_comparison_page, own_page
    from federated.settings.files import read_settings
    from federated.settings.study import StudySettings

    approval = Approval(files.folder.parent)
    study_hash = spoken(bytes.fromhex(approval.record().hash))
    own = {name: read_own(path) for name, path in files.own_files().items()}
    if files.is_comparison:
        return own_comparison_page(own, results, study_hash)
    analysis = find_analysis(read_settings(approval.study_file, StudySettings).analysis_name)
    return own_page(analysis, own["results"], results, study_hash)


def _limit_this_process() -> None:
    """It then ends in time even if the agent is killed."""
    if sys.platform != "win32":
        import resource

        os.nice(10)
        for kind, most in ((resource.RLIMIT_CPU, MOST_SECONDS), (resource.RLIMIT_AS, MOST_BYTES)):
            with suppress(ValueError, OSError):  # it is lower already, or macOS has no such limit
                resource.setrlimit(kind, (most, most))


if __name__ == "__main__":
    _limit_this_process()
    sys.stdout.buffer.write("\n".join(draw(Returned(Path(sys.argv[1])))).encode())
