"""Progress bars on a terminal, and a few plain lines anywhere else."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

from rich import progress as bars
from rich.console import Console

from federated.cli.text import printable
from federated.coordinator.plan import Progress


class _Notices(logging.Handler):
    """Such as whom the study is waiting for. They are printed above the bars."""

    def __init__(self, console: Console) -> None:
        super().__init__()
        self._console = console

    def emit(self, record: logging.LogRecord) -> None:
        lines = map(printable, record.getMessage().split("\n"))
        self._console.print("\n".join(lines), markup=False, emoji=False, soft_wrap=True)


@contextmanager
def show_progress() -> Iterator[Progress]:
    console = Console(stderr=True, highlight=False)
    log, notices = logging.getLogger("federated"), _Notices(console)
    log.addHandler(notices)
    try:
        with _display(console) as progress:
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
