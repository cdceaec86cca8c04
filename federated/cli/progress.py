"""Tables and progress. Progress is a bar on a terminal, and a few plain lines anywhere else."""

import logging
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from pathlib import Path

from rich import box
from rich import progress as bars
from rich.console import Console
from rich.table import Table

from federated.progress import Progress
from federated.text import printable, printable_lines, timed


def plain_console(*, stderr: bool = False) -> Console:
    """Users' text stays text in it."""
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False)


def print_table(headings: Sequence[str], rows: Sequence[Sequence[str]], total: Sequence[str] = ()) -> None:
    """Each row is a name, and then numbers."""
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 0, 0, 1))
    table.add_column(headings[0], overflow="fold")
    for heading in headings[1:]:
        table.add_column(printable(heading), justify="right", no_wrap=True)
    for row in rows:
        table.add_row(*map(printable, row))
    if total:
        table.add_row(*total, style="bold")
    plain_console().print(table)


class _Notices(logging.Handler):
    """Such as whom the study is waiting for. They are printed above the bar."""

    def __init__(self, say: Callable[[str], None]) -> None:
        super().__init__()
        self._say = say

    def emit(self, record: logging.LogRecord) -> None:
        self._say(printable_lines(record.getMessage()))


@contextmanager
def show_progress(*, as_log: bool = False) -> Iterator[Progress]:
    """`as_log`, each line has its time, and sites' comings and the work's end have lines too."""
    console, log = plain_console(stderr=True), logging.getLogger("federated")

    def say(line: str) -> None:
        console.print(timed(line) if as_log else line, soft_wrap=True)

    notices, level, ending = _Notices(say), log.level, "Stopped."
    log.addHandler(notices)
    log.setLevel(logging.INFO if as_log else level)
    try:
        with _bar(console) if console.is_terminal else nullcontext(_lines(say)) as progress:
            yield progress
        ending = "Finished."
    finally:
        log.removeHandler(notices)
        log.setLevel(level)
        if as_log:
            say(ending)


@contextmanager
def study_progress(study: Path, out: Path) -> Iterator[Progress]:
    """For the commands that run a study file. A consortium's may run for days, and so keeps a log."""
    from federated.settings.files import read_settings
    from federated.settings.study import StudySettings

    try:
        with show_progress(as_log=read_settings(study, StudySettings).consortium is not None) as progress:
            yield progress
    except KeyboardInterrupt:
        if (out / "checkpoints").is_dir():
            print("Run the same command again to go on from what is finished.", file=sys.stderr)
        raise


@contextmanager
def _bar(console: Console) -> Iterator[Progress]:
    """Of the stage in hand."""
    columns = (
        bars.TextColumn("{task.description}"),
        bars.BarColumn(),
        bars.MofNCompleteColumn(),
        bars.TimeElapsedColumn(),
    )
    with bars.Progress(*columns, console=console, transient=True, refresh_per_second=4) as display:
        task = display.add_task("", visible=False)

        def update(stage: str, done: int, total: int) -> None:
            if done == 0:
                display.reset(task, visible=True)
            display.update(task, description=stage, completed=done, total=total)

        yield update


def _lines(say: Callable[[str], None]) -> Progress:
    def update(stage: str, done: int, total: int) -> None:
        if done == 0:
            say(stage)
        elif total >= 100 and done * 10 // total > (done - 1) * 10 // total:
            say(f"  {done:,} of {total:,}")

    return update
