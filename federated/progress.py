"""How long work tells its caller where it has got to."""

from collections.abc import Callable

Progress = Callable[[str, int, int], None]  # a stage's name, the steps done and the steps in all


def no_progress(stage: str, done: int, total: int) -> None:
    pass
