"""The `federated` command. Each command is a module here with `HELP`, `add_arguments` and `run`.

Commands import what is heavy inside `run`, so that `--help` is quick.
"""

import argparse
import signal
import sys
from collections.abc import Sequence
from importlib import import_module

from federated import __version__
from federated.errors import InputError, SiteError
from federated.hardware import hold_blas_to_quota
from federated.storage.caches import settle_matplotlib
from federated.text import printable_lines

COMMANDS = (
    "demo",
    "simulate",
    "init",
    "check",
    "fit",
    "compare",
    "stats",
    "report",
    "predict",
    "adapt",
    "gp",
    "cluster",
    "consortium",
    "site",
)


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(
        prog="federated", description="Train disease classifiers on brain connectomes across sites."
    )
    parser.add_argument("--version", action="version", version=f"federated {__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for name in COMMANDS:
        module = import_module(f"{__name__}.{name}")
        command = commands.add_parser(name, help=module.HELP, description=module.HELP)
        module.add_arguments(command)
        command.set_defaults(run=module.run)
    args = parser.parse_args(argv)
    if hasattr(sys.stdout, "reconfigure"):
        sys.stdout.reconfigure(errors="backslashreplace")  # a site's name may not fit the terminal's encoding
    hold_blas_to_quota()
    settle_matplotlib()
    try:
        return int(args.run(args))
    except InputError as error:
        return _fail(f"error: {error}", 2)
    except (SiteError, OSError) as error:
        return _fail(f"error: {error}", 2 if getattr(error, "is_input_error", False) else 1)
    except KeyboardInterrupt:
        return _fail("Interrupted.", 128 + signal.SIGINT)


def _fail(message: str, status: int) -> int:
    print(printable_lines(message), file=sys.stderr)
    return status
