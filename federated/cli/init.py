"""`federated init`"""

import os
import re
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from federated.cli.text import say
from federated.errors import InputError

if TYPE_CHECKING:
    from federated.study.drafting.writing import Stated

HELP = "Write a commented study or site file from a look at your subject table and folder."

_KINDS = ("correlation", "fisher_z", "matrix")


def add_arguments(parser: ArgumentParser) -> None:
    add_data_arguments(parser)
    parser.add_argument("--out", type=Path, metavar="FILE", help="default: study.toml, or site.toml")
    either = parser.add_mutually_exclusive_group().add_argument
    either("--site", metavar="COLUMN", help="splits the table into sites (default: a guess)")
    either("--one-site", action="store_true", help="write one real site's own file, with no model")
    parser.add_argument(
        "--consortium",
        action="store_true",
        help="choose the model for a consortium; with no table, write the coordinator's study",
    )


def add_data_arguments(parser: ArgumentParser) -> None:
    """Those that `federated site join` has too."""
    option = parser.add_argument
    several = partial(option, nargs="+", action="extend", default=[])
    option("table", type=Path, nargs="?", help="the subject table: CSV, TSV or xlsx")
    option("folder", type=Path, nargs="?", help="holds the subjects' files (default: the table's)")
    several("--case", metavar="VALUE", help="the diagnoses of patients")
    several("--control", metavar="VALUE", help="and of controls")
    option("--label", metavar="COLUMN", help="the diagnosis (default: the one with those values)")
    several("--classes", metavar="VALUE", help="instead of those two, three or more diagnoses")
    option("--target", metavar="COLUMN", help="instead of a diagnosis, a number to predict")
    option("--id", metavar="COLUMN", help="default: the one whose values are in the files' names")
    option(
        "--atlas",
        help="a file, a built-in name, or its name in the files' (default: one in the folder that fits)",
    )
    several("--files", metavar="PATH", help="folders, tables or patterns, where there is a choice")
    several("--entities", type=_entity, metavar="NAME=VALUE", help="as in task=rest ses=1,2")
    option("--kind", choices=_KINDS, help="what matrices hold, if they do not show it")


def _entity(text: str) -> tuple[str, list[str]]:
    if not (found := re.fullmatch(r"([a-z]+)[=-](.*)", text)):
        raise ArgumentTypeError(f"write {text!r} as NAME=VALUE, as in task=rest")
    return found[1], found[2].split(",")


def run(args: Namespace) -> int:
    from federated.study.drafting.writing import draft_for_coordinator

    out = args.out or Path("site.toml" if args.one_site else "study.toml")
    if out.exists():
        raise InputError(f"{out} exists. Remove it, or name another file with --out.")
    stated = stated_by(args)
    if args.consortium and args.one_site:
        raise InputError("A site's own file has no model. Remove --consortium or --one-site.")
    if not (args.table or args.consortium):
        raise InputError("Give the subject table; or, for a coordinator's study, --consortium.")
    if args.table:
        steps = [*write_draft(args, stated, out), f"Run: federated check {out}"]
    else:
        _write(out, draft_for_coordinator(out.parent, stated))
        steps = ["Unless the features are tables, set atlas: the private model needs its centres."] * (
            not args.atlas
        )
        steps.append(f"Once the sites are invited, run: federated consortium propose {out}")
    say(f"Wrote {out}. Next:", *(f"- {step}" for step in steps))
    return 0


def stated_by(args: Namespace) -> "Stated":
    from federated.study.drafting.choice import Wanted
    from federated.study.drafting.writing import Stated

    if args.target and (args.label or args.case or args.control or args.classes):
        raise InputError("--target takes the place of --label and its values. Remove it, or them.")
    if args.classes and (args.case or args.control or len(set(args.classes)) < 3):
        raise InputError("Give either --case and --control, or three or more values for --classes.")
    wanted = Wanted(args.files, dict(args.entities), args.atlas)
    for name, values in args.entities:
        if values != wanted.entities[name]:
            both = ",".join([*values, *wanted.entities[name]])
            raise InputError(f"--entities has {name} twice. Give one, or {name}={both} to use them together.")
    columns = args.id, args.site, args.label, args.case, args.control
    return Stated(*columns, args.kind, wanted, args.one_site, args.target, args.consortium, args.classes)


def write_draft(args: Namespace, stated: "Stated", out: Path) -> list[str]:
    """Returns what is left to do."""
    from federated.study.drafting.writing import draft

    paths = (args.table, args.folder or args.table.parent)
    table, folder = (Path(os.path.abspath(path)) for path in paths)  # noqa: PTH100
    text, to_do = draft(table, folder, out.parent, stated)
    _write(out, text)
    return to_do


def _write(out: Path, text: str) -> None:
    from federated.storage.kept import write_new

    out.parent.mkdir(parents=True, exist_ok=True)
    write_new(out, text.encode(errors="replace"))
