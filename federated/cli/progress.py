"""Progress bars on a terminal, and a few plain lines anywhere else."""

import logging
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager

from rich import progress as bars
from rich.console import Console

from federated.progress import Progress
from federated.text import printable_lines

_LINE_SECONDS = 60  # between lines in a log
_SETTLING_SECONDS, _SETTLING_SHARE = 2, 0.02  # before which the pace says little


class _Notices(logging.Handler):
    """Such as whom the study is waiting for. They are printed above the bars."""

    def __init__(self, console: Console) -> None:
        super().__init__()
        self._console = console

    def emit(self, record: logging.LogRecord) -> None:
        self._console.print(printable_lines(record.getMessage()), markup=False, emoji=False, soft_wrap=True)


def show_progress() -> AbstractContextManager[Progress]:
    """A bar for each stage."""
    return _showing(_display)


def show_time_left() -> AbstractContextManager[Progress]:
    """One bar, for numbers that measure the work of all stages together."""
    return _showing(_countdown)


@contextmanager
def _showing(display: Callable[[Console], AbstractContextManager[Progress]]) -> Iterator[Progress]:
    console = Console(stderr=True, highlight=False)
    log, notices = logging.getLogger("federated"), _Notices(console)
    log.addHandler(notices)
    try:
        with display(console) as progress:
            yield progress
    finally:
        log.removeHandler(notices)


@contextmanager
def _display(console: Console) -> Iterator[Progress]:
    if not console.is_terminal:
        yield _lines(console)
        return
    columns = (
        bars.TextColumn("{task.description}"),
        bars.BarColumn(),
        bars.MofNCompleteColumn(),
        bars.TimeElapsedColumn(),
    )
    with bars.Progress(*columns, console=console, transient=True, refresh_per_second=4) as display:
        tasks: dict[str, bars.TaskID] = {}

        def update(stage: str, done: int, total: int) -> None:
            if stage not in tasks:
                tasks[stage] = display.add_task(stage, total=total)
            display.update(tasks[stage], completed=done)

        yield update


def _lines(console: Console) -> Progress:
    def update(stage: str, done: int, total: int) -> None:
        if done == 0:
            console.print(stage)
        elif total >= 100 and done * 10 // total > (done - 1) * 10 // total:
            console.print(f"  {done:,} of {total:,}")

    return update


class _Pace:
    """Time left, at the pace of the later half of the work done. Starting up is then soon forgotten."""

    def __init__(self) -> None:
        self._marks: deque[tuple[float, int]] = deque()  # when, and how much was done

    def words(self, done: int, total: int) -> str:
        marks, now = self._marks, time.monotonic()
        if marks and done < marks[-1][1]:  # the count has begun again
            marks.clear()
        if done and not (marks and done == marks[-1][1]):
            marks.append((now, done))
        while len(marks) > 1 and marks[1][1] <= done / 2:
            marks.popleft()
        if not _SETTLING_SHARE * total < done < total:
            return ""
        if done < 2 * marks[0][1] or now - marks[0][0] < _SETTLING_SECONDS:
            return ""
        minutes = round((now - marks[0][0]) * (total - done) / (done - marks[0][1]) / 60)
        about = f"about {minutes} min" if minutes < 120 else f"about {minutes / 60:.1f} h"
        return f"{100 * done // total}%, {about if minutes else 'under a minute'} left"


@contextmanager
def _countdown(console: Console) -> Iterator[Progress]:
    pace = _Pace()
    if not console.is_terminal:
        last_stage, last_time = "", 0.0

        def line(stage: str, done: int, total: int) -> None:
            nonlocal last_stage, last_time
            left = pace.words(done, total)
            if stage != last_stage or time.monotonic() - last_time >= _LINE_SECONDS:
                last_stage, last_time = stage, time.monotonic()
                console.print(f"{stage}: {left}" if left else stage, soft_wrap=True)

        yield line
        return
    columns = (
        bars.TextColumn("{task.description}"),
        bars.BarColumn(),
        bars.TimeElapsedColumn(),
        bars.TextColumn("{task.fields[left]}"),
    )
    with bars.Progress(*columns, console=console, transient=True, refresh_per_second=4) as display:
        task = display.add_task("Starting the sites", total=None, left="")

        def update(stage: str, done: int, total: int) -> None:
            display.update(task, description=stage, completed=done, total=total, left=pace.words(done, total))

        yield update
