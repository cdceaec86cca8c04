"""`federated init`"""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from federated.cli.text import say
from federated.errors import InputError

HELP = "Write a commented study or site file from a look at your subject table and folder."


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("table", type=Path, help="the subject table: CSV, TSV or xlsx")
    parser.add_argument(
        "folder", type=Path, nargs="?", help="holds the subjects' files (default: the table's)"
    )
    parser.add_argument("--out", type=Path, metavar="FILE", help="default: study.toml, or site.toml")
    parser.add_argument("--case", nargs="+", default=(), metavar="VALUE", help="the diagnoses of patients")
    parser.add_argument("--control", nargs="+", default=(), metavar="VALUE", help="and of controls")
    parser.add_argument("--label", metavar="COLUMN", help="the diagnosis (default: a guess)")
    parser.add_argument(
        "--id", metavar="COLUMN", help="default: the one whose values are in the files' names"
    )
    sites = parser.add_mutually_exclusive_group()
    sites.add_argument("--site", metavar="COLUMN", help="splits the table into sites (default: a guess)")
    sites.add_argument(
        "--one-site", action="store_true", help="write one real site's own file, with no model"
    )
    parser.add_argument("--atlas", help="a file or a built-in name (default: one in the folder that fits)")


def run(args: Namespace) -> int:
    from federated.drafting import Stated, draft
    from federated.storage.kept import write_new

    out = args.out or Path("site.toml" if args.one_site else "study.toml")
    if out.exists():
        raise InputError(f"{out} exists. Remove it, or name another file with --out.")
    stated = Stated(args.id, args.site, args.label, args.case, args.control, args.atlas, args.one_site)
    drafted = draft(args.table.absolute(), (args.folder or args.table.parent).absolute(), out.parent, stated)
    out.parent.mkdir(parents=True, exist_ok=True)
    write_new(out, drafted.text.encode(errors="replace"))
    steps = [*drafted.to_do, f"Run: federated check {out}"]
    say(f"Wrote {out}. Next:", *(f"- {step}" for step in steps))
    return 0
