"""For commands that have commands of their own."""

import _thread
import logging
import os
import signal
import sys
import time
from argparse import ArgumentParser, Namespace
from collections.abc import Callable

from federated.text import printable_lines, timed

Action = Callable[[Namespace], int | None]  # which may give the exit status


def subcommands(parser: ArgumentParser) -> Callable[[Action], ArgumentParser]:
    """Returns a function that adds an action under its own name, with its docstring as the help."""
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)

    def add(action: Action) -> ArgumentParser:
        name = action.__name__.removeprefix("_")
        command = commands.add_parser(name, help=action.__doc__, description=action.__doc__)
        command.set_defaults(action=action)
        return command

    return add


def run_action(args: Namespace) -> int:
    return int(args.action(args) or 0)


def run_until_stopped() -> None:
    """For commands that stay: a timed log on stderr, and an orderly end when a service manager asks."""
    handler = logging.StreamHandler()
    handler.setFormatter(_Lines())
    log = logging.getLogger("federated")
    log.handlers, log.propagate = [handler], False
    log.setLevel(logging.INFO)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    sys.unraisablehook = _stop_again


def _stop_again(lost: "sys.UnraisableHookArgs") -> None:
    """Python drops what a signal raises inside a finaliser or a callback, as when Numba compiles."""
    if isinstance(lost.exc_value, SystemExit | KeyboardInterrupt):
        number = signal.SIGTERM if isinstance(lost.exc_value, SystemExit) else signal.SIGINT
        # By a thread that is not waited for, or the signal could be dropped once more, in here.
        _thread.start_new_thread(_signal_soon, (number,))
    else:
        sys.__unraisablehook__(lost)


def _signal_soon(number: int) -> None:
    time.sleep(0.01)
    os.kill(os.getpid(), number)


class _Lines(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return timed(printable_lines(super().format(record)))
