"""Draft a commented study or site file from the user's table and folder."""

import json
import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from federated.atlas import BUILT_IN
from federated.errors import InputError
from federated.settings.whole_file import FORMAT
from federated.site.data import bids, guess
from federated.tables.cells import code, is_missing
from federated.tables.table import no_such_column
from federated.text import column_key

_ID = re.compile(r"(participant|subject|subj|sub|scandir|patient)?(id)?")
_SITE = re.compile(r"(site|cent(re|er)|hospital|institution)(id|name)?")
_LABEL = re.compile(r"dx(group)?|diagnosis|diag|class|label|group|status|condition")
_CONFOUNDS = ["trans_?", "rot_?", "csf", "white_matter", "cosine*"]
_COVARIATES = [re.compile(p) for p in ("age(atscan|years)?", "sex|gender", "(func)?(meanfd|fdmean|motion)")]
_OWN_SETTINGS = [
    "",
    "# [consortium]  # for a consortium; docs/consortium.md also has [privacy]",
    '# coordinator = "coordinator.example.org:7443"',
]
_MOST_CLASSES = 12
_ROWS_FOR_TANGENT = 20  # so that each of five folds hides its subjects, with some to spare


@dataclass(frozen=True)
class Stated:
    """What the user said, and so is not guessed."""

    id: str | None = None
    site: str | None = None
    label: str | None = None
    case: Sequence[str] = ()
    control: Sequence[str] = ()
    atlas: str | None = None
    one_site: bool = False  # a real site's own file


@dataclass(frozen=True)
class Draft:
    text: str
    to_do: list[str]


def draft(table: Path, folder: Path, home: Path, stated: Stated) -> Draft:
    """Paths are written relative to `home`, the folder that the file will be in."""
    if not folder.is_dir():
        raise InputError(f"{folder} is not a folder. Give the one that holds the subjects' files.")
    columns, files = guess.read_columns(table), guess.list_files(folder)
    found = guess.guess_files(table, _id_columns(columns, stated.id, table), folder, files)
    site = _column(columns, stated.site, _SITE, table)
    if site and stated.one_site and len(set(map(code, columns[site]))) < 2:
        site = None
    if label := _column(columns, stated.label, _LABEL, table):
        _check_classes(stated, columns, label, table)
    atlas = _atlas(stated.atlas, found, files, home)
    site_sizes = (
        Counter(filter(None, map(code, columns[site]))) if site else Counter([""] * len(columns[found.id]))
    )
    lines = [
        "# Drafted by `federated init`; `federated check` tests it. Paths start at this file's folder.",
        _setting("format", FORMAT),
        *[_setting("name", "north", "in a cluster or consortium", on=False)] * stated.one_site,
        _setting(
            "atlas", atlas or "nodes.csv", f"centres, a label image, or {', '.join(BUILT_IN)}", on=bool(atlas)
        ),
        "",
        "[data]",
        _setting("subjects", _relative(table, home)),
        _setting("id", found.id),
        *[_setting("site", site or "site", _counts(columns, site), on=bool(site))]
        * bool(site or not stated.one_site),
        _setting("label", label or "diagnosis", _counts(columns, label), on=bool(label)),
        _setting("case", _codes(stated.case), "the values that mean patient", on=bool(stated.case)),
        _setting("control", _codes(stated.control), "and those that mean control", on=bool(stated.control)),
        *_file_settings(found, bool(atlas), home),
        "",
        _covariates(columns, stated.one_site),
        '# group = "family"  # keeps relatives, or repeat visits, in one fold',
        '# held_out = { set = "test" }  # a test set that training never sees',
        "# keep = { age = { min = 7, max = 21 } }  # `drop` is the opposite",
        '# require = ["age"]',
        "# within_sd = { motion = 2 }  # standard deviations from the whole study's mean",
        *(_OWN_SETTINGS if stated.one_site else _model_settings(found.kind, site_sizes)),
    ]
    return Draft("\n".join(lines) + "\n", list(_to_do(stated, found, columns, site, label, bool(atlas))))


def _check_classes(stated: Stated, columns: dict[str, list[str]], label: str, table: Path) -> None:
    """A site may lack a diagnosis that others have, so a value is a slip only if rows are left over."""
    values, found = [*stated.case, *stated.control], set(map(code, columns[label]))
    absent = [value for value in values if code(value) not in found and not is_missing(value)]
    if absent and found - set(map(code, values)):
        raise InputError(
            f"No row of {table} has {' or '.join(map(repr, absent))} under '{label}', which has "
            f"{_counts(columns, label)}. Correct --case and --control, or name another column with --label."
        )


def _to_do(
    stated: Stated,
    found: guess.Files,
    columns: dict[str, list[str]],
    site: str | None,
    label: str | None,
    has_atlas: bool,
) -> Iterator[str]:
    if stated.one_site:
        yield "To join a cluster or consortium, fill in name and the study's atlas."
    if stated.one_site and site:
        yield (
            f"'{site}' has {_counts(columns, site)}. Set name to this site's, and only its rows are used. "
            "If every row is this site's, remove `site`."
        )
    if not (label and stated.case and stated.control):
        known = f" '{label}' has {_counts(columns, label)}." if label else ""
        yield (
            f"Fill in {'' if label else 'label, '}case and control, which training needs and are never "
            f"guessed.{known}"
        )
    if found.kind == "features" and not found.patterns:
        yield "No file's name holds an id. Set files and kind, or name the table's own feature columns."
    elif found.kind == "features" and not found.matched:
        yield "Confirm that every column of the tables under files is meant as a feature."
    if found.regions_in and not has_atlas:
        yield f"Confirm that the time series have their regions in {found.regions_in}."


def _id_columns(columns: dict[str, list[str]], stated: str | None, table: Path) -> dict[str, list[str]]:
    if stated and (name := _column(columns, stated, _ID, table)):
        if not columns[name]:
            raise InputError(f"{table} has no value under '{name}'. Give every subject a row and an id.")
        return {name: columns[name]}
    rows = max(map(len, columns.values()), default=0)
    distinct = [name for name, values in columns.items() if 2 * len(set(values)) > rows]
    whole = [
        name for name in distinct if not any(re.fullmatch(r"-?\d*[.,]\d*[1-9]\d*", v) for v in columns[name])
    ]
    if not whole:
        raise InputError(f"No column of {table} looks like an id. Name it with --id.")
    whole.sort(key=lambda name: not _ID.fullmatch(column_key(name)))
    return {name: columns[name] for name in whole[:8]}


def _column(
    columns: dict[str, list[str]], stated: str | None, usual: re.Pattern[str], table: Path
) -> str | None:
    if stated is None:
        return _first_like(usual, columns)
    for name in columns:
        if column_key(name) == column_key(stated):
            return name
    raise no_such_column(stated, [table], list(columns))


def _first_like(usual: re.Pattern[str], names: Iterable[str]) -> str | None:
    return next((name for name in names if usual.fullmatch(column_key(name))), None)


def _counts(columns: dict[str, list[str]], name: str | None) -> str:
    counts = sorted(Counter(columns[name] if name else ()).items())
    if len(counts) > _MOST_CLASSES:
        return f"{len(counts)} values"
    return ", ".join(f"{value} ({count} rows)" for value, count in counts)


def _codes(values: Sequence[str]) -> list[int | str]:
    return [int(code(value)) if re.fullmatch(r"-?\d{1,9}", code(value)) else value for value in values]


def _atlas(stated: str | None, found: guess.Files, files: list[Path], home: Path) -> str | None:
    if stated:
        return stated.lower() if stated.lower() in BUILT_IN else _relative(Path(stated), home)
    if found.kind == "nifti":
        return "grid"
    path = guess.guess_atlas(found, files)
    return _relative(path, home) if path else None


def _file_settings(found: guess.Files, has_atlas: bool, home: Path) -> Iterator[str]:
    patterns = [_relative(pattern, home) for pattern in found.patterns]
    if patterns:
        note = f"{len(found.matched):,} files" if found.matched else "joined on the id"
        yield _setting("files", patterns[0] if len(patterns) == 1 else patterns, note)
    else:
        yield _setting("files", "scans/{id}_*.tsv", on=False)
        yield _setting("columns", ["feature_*"], "the features, if they are in the subject table")
    yield _setting("kind", found.kind, "correlation, fisher_z, timeseries, nifti or features")
    for name, (chosen, *others) in found.entities.items():
        yield _setting(f"entities.{name}", chosen, f"there is also {', '.join(map(repr, others))}")
    if found.kind == "timeseries" and not has_atlas:
        yield _setting(
            "regions_in", found.regions_in or "columns", "columns or rows", on=bool(found.regions_in)
        )
    if found.kind == "nifti":
        fmriprep = any(map(bids.is_confounds, found.matched[0].parent.iterdir()))
        yield _setting("confounds", _CONFOUNDS, "columns of fMRIPrep's confounds file", on=fmriprep)
        yield _setting("max_fd", 0.5, "volumes with more motion, in mm, are left out", on=fmriprep)
        yield "# high_pass = 0.01  # Hz"
        yield "# low_pass = 0.1"
    if found.kind != "features":
        yield _setting("connectivity", "correlation", "or fisher_z, partial_correlation")


def _covariates(columns: dict[str, list[str]], one_site: bool) -> str:
    names = [name for usual in _COVARIATES if (name := _first_like(usual, columns))]
    note = "only if every site gives the same, in one order" if one_site else "scored alone, as a baseline"
    return _setting("covariates", names or ["age", "sex", "motion"], note, on=bool(names) and not one_site)


def _model_settings(kind: str, site_sizes: Counter[str]) -> list[str]:
    """The choice that docs/choosing.md gives for data in one place."""
    tangent = kind != "features" and min(site_sizes.values(), default=0) >= _ROWS_FOR_TANGENT
    note = "" if tangent else f"for connectomes, with {_ROWS_FOR_TANGENT} or more subjects at each site"
    return [
        "",
        "[features]",
        _setting("tangent", True, note, on=tangent),
        _setting("shrinkage", 0.2, "of each matrix, before tangent features are made", on=tangent),
        "",
        "[model]",
        _setting("penalty", "elastic_net", "or graphnet, fused_lasso or total_variation, with an atlas"),
        _setting(
            "coupling", "shared", 'or separate, pooled; in a consortium "multitask", which reveals less'
        ),
        _setting("loss", "squared_hinge", 'the paper has "hinge"; "logistic" gives probabilities'),
        _setting("class_weight", "balanced", "keeps a site's larger class from winning by its size"),
        "# lam = [0.03125, 0.0078125]  # a number or a list; left out, a grid",
        "# gamma = 0.001",
    ]


def _relative(path: Path, home: Path) -> str:
    """Absolute when the two have only a top folder in common, and so would not be moved together."""
    target, start = path.resolve(), home.resolve()
    together = target.parts[:3] == start.parts[:3]
    return Path(os.path.relpath(target, start) if together else target).as_posix()


def _setting(key: str, value: object, comment: str = "", *, on: bool = True) -> str:
    # JSON's strings, numbers and lists are TOML's too, except that TOML also forbids DEL.
    text = json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")
    comment = "".join(char if char.isprintable() else " " for char in comment)
    return f"{'' if on else '# '}{key} = {text}{f'  # {comment}' if comment else ''}"
