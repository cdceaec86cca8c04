"""Tables and progress. Progress is a bar on a terminal, and a few plain lines anywhere else."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext

from rich import box
from rich import progress as bars
from rich.console import Console
from rich.table import Table

from federated.progress import Progress
from federated.text import printable, printable_lines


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

    def __init__(self, console: Console) -> None:
        super().__init__()
        self._console = console

    def emit(self, record: logging.LogRecord) -> None:
        self._console.print(printable_lines(record.getMessage()), soft_wrap=True)


@contextmanager
def show_progress() -> Iterator[Progress]:
    console = plain_console(stderr=True)
    log, notices = logging.getLogger("federated"), _Notices(console)
    log.addHandler(notices)
    try:
        with _bar(console) if console.is_terminal else nullcontext(_lines(console)) as progress:
            yield progress
    finally:
        log.removeHandler(notices)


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


def _lines(console: Console) -> Progress:
    def update(stage: str, done: int, total: int) -> None:
        if done == 0:
            console.print(stage, soft_wrap=True)
        elif total >= 100 and done * 10 // total > (done - 1) * 10 // total:
            console.print(f"  {done:,} of {total:,}")

    return update
