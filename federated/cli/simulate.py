"""`federated simulate`"""

import shlex
from argparse import ArgumentParser, Namespace
from pathlib import Path

from federated.cli.text import say
from federated.errors import InputError

HELP = "Write a simulated multisite study with a known answer, ready to fit."

_MAX_VALUES = 2e9  # subjects × edges: 8 GB


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("folder", type=Path, help="a new or empty folder")
    parser.add_argument("--regions", type=int, default=347, metavar="N", help="on a lattice (default: 347)")
    parser.add_argument("--sites", type=int, default=7, metavar="N", help="default: 7")
    parser.add_argument("--subjects", type=int, default=628, metavar="N", help="at all sites (default: 628)")
    parser.add_argument(
        "--effect",
        type=float,
        default=0.12,
        metavar="R",
        help="how much the planted edges' correlations differ in cases; 0 for not at all (default: 0.12)",
    )
    parser.add_argument("--seed", type=int, default=0, metavar="N", help="default: 0")


def run(args: Namespace) -> int:
    from federated.cli.progress import show_progress
    from federated.protocol.limits import MAX_REGIONS
    from federated.simulation import simulate
    from federated.simulation.files import require_empty, write_study

    if args.regions > MAX_REGIONS or args.subjects * max(args.regions**2 / 2, 2_000) > _MAX_VALUES:
        raise InputError(
            f"A simulation can have up to {MAX_REGIONS:,} regions, a million subjects and {_MAX_VALUES:,.0f} "
            "correlations in all. Ask for fewer regions or subjects."
        )
    if args.seed < 0:
        raise InputError(f"--seed must not be negative; got {args.seed}.")
    require_empty(args.folder)
    with show_progress() as progress:
        progress("Simulating", 0, 2)
        study = simulate(
            regions=args.regions, sites=args.sites, subjects=args.subjects, effect=args.effect, seed=args.seed
        )
        progress("Simulating", 1, 2)
        path = write_study(study, args.folder)
    say(f"Simulated {args.subjects:,} subjects at {args.sites} sites, with {args.regions} regions.")
    say(f"Next: federated fit {shlex.quote(str(path))}")
    return 0
