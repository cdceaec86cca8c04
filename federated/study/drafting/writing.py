"""Draft a commented study or site file from the user's table and folder."""

import json
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from federated import recommended
from federated.atlas import BUILT_IN, load_atlas
from federated.data.files import bids
from federated.data.tables.cells import code
from federated.errors import InputError
from federated.settings.files import FORMAT
from federated.settings.site import SitePrivacySettings
from federated.study.drafting import choice, guess
from federated.study.drafting.roles import SubjectTable, names_the_diagnosis

_CONFOUNDS = ["trans_?", "rot_?", "csf", "white_matter", "cosine*"]
_KINDS = "correlation, fisher_z, matrix, timeseries, nifti or features"
_PASSED_OVER_SHOWN = 3


@dataclass(frozen=True)
class FromConsortium:
    """What a site has from its consortium."""

    name: str
    settings: Mapping[str, object]  # for [consortium]
    atlas: Path | None = None  # the study's
    blocks: Mapping[str, Path | None] = field(default_factory=dict)  # the study's, each with its atlas


@dataclass(frozen=True)
class Stated:
    """What the user said, and so is not guessed."""

    id: str | None = None
    site: str | None = None
    label: str | None = None
    case: Sequence[str] = ()
    control: Sequence[str] = ()
    kind: str | None = None
    wanted: choice.Wanted = field(default_factory=choice.Wanted)
    one_site: bool = False  # a real site's own file
    target: str | None = None
    consortium: bool = False  # so that the model must be one which sites serve by default
    classes: Sequence[str] = ()
    joined: FromConsortium | None = None


def draft(table: Path, folder: Path, home: Path, stated: Stated) -> tuple[str, list[str]]:
    """The text, and what is left to do. Paths are relative to `home`, the folder that the file will be in."""
    if not folder.is_dir():
        raise InputError(f"{folder} is not a folder. Give the one that holds the subjects' files.")
    columns, files = SubjectTable(table), guess.list_files(folder)
    ids, site = columns.ids(stated.id), columns.site(stated.site)
    if site and stated.one_site and len(set(map(code, columns.values[site]))) < 2:
        site = None
    label = columns.target(stated.target) or columns.label(
        stated.label, stated.classes or stated.case, stated.control
    )
    ids, joined, wanted = [name for name in ids if name != label] or ids, stated.joined, stated.wanted
    if joined and joined.blocks:
        return _draft_of_blocks(columns, ids[0], site, label, home, stated)
    offered = joined.atlas if joined and not wanted.atlas else None
    wanted = replace(wanted, atlas=str(offered)) if offered else wanted
    found = guess.guess_files(columns, ids, site, label, folder, files, wanted)
    group, kind = columns.group(found.id, [site, label]), stated.kind or found.contents.kind
    atlas = _own_or(offered, found, files) if offered else _atlas(wanted.atlas, found, files)
    written = _relative(atlas, home) if isinstance(atlas, Path) else atlas
    lines = [
        *_heading(stated),
        _setting(
            "atlas",
            written or "nodes.csv",
            f"centres, a label image, or {', '.join(BUILT_IN)}",
            on=bool(atlas),
        ),
        *_subject_settings(stated, columns, found.id, site, label, home),
        *_file_settings(found, kind, stated.wanted, home),
        "",
        _covariates(columns, stated, label),
        _setting("group", group or "family", "keeps relatives, or repeat scans, in one fold", on=bool(group)),
        '# held_out = { set = "test" }  # a test set that training never sees',
        "# keep = { age = { min = 7, max = 21 } }  # `drop` is the opposite",
        '# require = ["age"]',
        "# within_sd = { motion = 2 }  # standard deviations from the whole study's mean",
        *(
            _own_settings(joined)
            if stated.one_site
            else _consortium_model(stated)
            if stated.consortium
            else _model_settings(stated, kind)
        ),
    ]
    to_do = [*_table_to_do(stated, columns, site, label), *_files_to_do(stated, found, atlas)]
    return "\n".join(lines) + "\n", to_do


def _draft_of_blocks(
    columns: SubjectTable, id_column: str, site: str | None, label: str | None, home: Path, stated: Stated
) -> tuple[str, list[str]]:
    """Only the site can say which of its files are which block."""
    assert stated.joined
    lines = [*_heading(stated), *_subject_settings(stated, columns, id_column, site, label, home)]
    for name, atlas in stated.joined.blocks.items():
        lines += [
            "",
            f"[blocks.{name}]",
            *([_setting("atlas", _relative(atlas, home))] if atlas else []),
            _setting("files", f"{name}/{{id}}_*.tsv" if atlas else f"{name}.csv"),
            _setting("kind", "?" if atlas else "features", _KINDS),
        ]
    to_do = [*_table_to_do(stated, columns, site, label), "Set files and kind under each [blocks.NAME]."]
    return "\n".join([*lines, *_own_settings(stated.joined)]) + "\n", to_do


def _heading(stated: Stated) -> Iterator[str]:
    yield "# Drafted by `federated init`; `federated check` tests it. Paths start at this file's folder."
    yield _setting("format", FORMAT)
    if stated.joined:
        yield _setting("name", stated.joined.name, "as the roster lists it")
    elif stated.one_site:
        yield _setting("name", "north", "in a cluster or consortium", on=False)


def _subject_settings(
    stated: Stated, columns: SubjectTable, id_column: str, site: str | None, label: str | None, home: Path
) -> Iterator[str]:
    yield from ("", "[data]", _setting("subjects", _relative(columns.table, home)), _setting("id", id_column))
    if site or not stated.one_site:
        yield _setting("site", site or "site", columns.counts(site), on=bool(site))
    yield from _outcome_settings(stated, columns, label)


def _own_settings(joined: FromConsortium | None) -> Iterator[str]:
    yield ""
    if joined is None:
        yield "# [consortium]  # for a consortium; docs/reference/consortium.md also has [privacy]"
        yield '# coordinator = "coordinator.example.org:7443"'
        return
    yield "[consortium]"
    yield from (_setting(name, value) for name, value in joined.settings.items())
    yield from ("", "[privacy]  # these are the defaults; docs/reference/consortium.md explains each")
    defaults = SitePrivacySettings().model_dump(mode="json")
    yield from (_setting(name, value) for name, value in defaults.items())


def draft_for_coordinator(home: Path, stated: Stated) -> str:
    """A consortium's study, which has no subjects of its own."""
    atlas = stated.wanted.atlas
    if atlas:
        load_atlas(atlas)
        atlas = atlas.lower() if atlas.lower() in BUILT_IN else _relative(Path(atlas), home)
    lines = [
        "# The coordinator's study, of which every site gets a copy: see docs/guides/consortium.md.",
        _setting("format", FORMAT),
        _setting("atlas", atlas or "nodes.csv", "the same as every site's", on=bool(atlas)),
        "",
        "[consortium]",
        _setting("folder", "consortium", "from `federated consortium init`"),
        _setting("listen", "[::]:7443", "every IPv4 and IPv6 address of this machine"),
        *_consortium_model(stated),
    ]
    return "\n".join(lines) + "\n"


def _consortium_model(stated: Stated) -> list[str]:
    """A consortium's choice in docs/guides/choose-a-model.md. The private one takes two classes at most."""
    if stated.classes:
        return ["", "[model]", _setting("coupling", "multitask"), _setting("classes", _codes(stated.classes))]
    ends = _setting("target_range", [0, 100], "fill in what is plausible, without looking", on=False)
    return [
        "",
        "[model]",
        _setting("classifier", "private", "docs/guides/choose-a-model.md compares it with the other models"),
        _setting("epsilon", 2, "a larger one is more accurate, and protects less"),
        _setting("delta", 1e-5),
        *[ends] * bool(stated.target),
    ]


def _outcome_settings(stated: Stated, columns: SubjectTable, label: str | None) -> list[str]:
    if stated.target:
        return [_setting("target", label, "the number to predict, in any unit")]
    if stated.classes:
        note = 'or with names, as in { control = 0, "ADHD" = [1, 2], other = 3 }'
        return [
            _setting("label", label, columns.counts(label)),
            _setting("classes", _codes(stated.classes), note),
        ]
    return [
        _setting("label", label or "diagnosis", columns.counts(label), on=bool(label)),
        _setting("case", _codes(stated.case), "the values that mean patient", on=bool(stated.case)),
        _setting("control", _codes(stated.control), "and those that mean control", on=bool(stated.control)),
    ]


def _table_to_do(stated: Stated, columns: SubjectTable, site: str | None, label: str | None) -> Iterator[str]:
    if stated.one_site and not stated.joined:
        yield "To join a cluster or consortium, fill in name and the study's atlas."
    if stated.joined and site:
        yield (
            f"'{site}' has {columns.counts(site)}, and only the rows with {stated.joined.name} there are "
            "used. If this site's are marked otherwise, remove `site`, and choose them with `keep`."
        )
    elif stated.one_site and site:
        yield (
            f"'{site}' has {columns.counts(site)}. Set name to this site's, and only its rows are used. "
            "If every row is this site's, remove `site`."
        )
    if stated.target or stated.classes:
        return
    if not (label and stated.case and stated.control):
        known = f" '{label}' has {columns.counts(label)}." if label else ""
        yield (
            f"Fill in {'' if label else 'label, '}case and control, which training needs and are never "
            f"guessed.{known}"
        )
    elif not stated.label and not names_the_diagnosis(label):
        yield f"Confirm that the diagnosis is '{label}', which has {columns.counts(label)}."


def _files_to_do(stated: Stated, found: choice.Choice, atlas: Path | str | None) -> Iterator[str]:
    file_set = found.file_set
    if not file_set.patterns:
        yield "No file's name holds an id. Set files and kind, or name the table's own feature columns."
    elif not file_set.files:
        yield "Confirm that every column of the tables under files is meant as a feature."
    if found.passed_over:
        # The chosen options also fit a pipeline's other forms of the same scans.
        chosen = choice.options(file_set) if file_set.patterns else "the subject table's columns"
        others = [text for text in dict.fromkeys(map(choice.options, found.passed_over)) if text != chosen]
        others[_PASSED_OVER_SHOWN:] = ["…"] * (len(others) > _PASSED_OVER_SHOWN)
        if others:
            yield f"Confirm that the data are {chosen}, and not {' or '.join(others)}."
    if atlas == "grid" and not stated.wanted.atlas:
        yield "The regions are the paper's grid. For others, set atlas to a label image or their centres."
    if any(map(choice.is_raw_bids, file_set.files[:1])):
        yield "The scans are named as raw ones are. Confirm that they are preprocessed and in MNI space."
    if found.contents.kind or not stated.kind:
        yield from filter(None, [found.contents.question(load_atlas(atlas) if atlas else None)])


def _codes(values: Sequence[str]) -> list[int | str]:
    return [int(code(value)) if re.fullmatch(r"-?\d{1,9}", code(value)) else value for value in values]


def _atlas(stated: str | None, found: choice.Choice, files: list[Path]) -> Path | str | None:
    if stated and choice.stated_atlas(stated):
        return stated.lower() if stated.lower() in BUILT_IN else Path(stated)
    if found.contents.kind == "nifti" and not found.contents.dense:
        return "grid"
    return None if found.contents.kind == "features" else guess.guess_atlas(found, files, stated)


def _own_or(offered: Path, found: choice.Choice, files: list[Path]) -> Path:
    """Files with another atlas beside them may have other regions, however well their number fits."""
    if found.contents.kind not in ("nifti", "features"):
        with suppress(InputError):
            own = guess.guess_atlas(found, files, None)
            if own and not guess.are_one([load_atlas(own), load_atlas(offered)]):
                return own
    return offered


def _file_settings(
    found: choice.Choice, kind: str | None, wanted: choice.Wanted, home: Path
) -> Iterator[str]:
    file_set = found.file_set
    if patterns := [_relative(pattern, home) for pattern in file_set.patterns]:
        note = f"{len(file_set.files):,} files" if file_set.files else "joined on the id"
        yield _setting("files", patterns[0] if len(patterns) == 1 else patterns, note)
    else:
        yield _setting("files", "scans/{id}_*.tsv", on=False)
        yield _setting("columns", ["feature_*"], "the features, if they are in the subject table")
    yield _setting("kind", kind or "?", _KINDS)
    for name, values in {**wanted.entities, **file_set.entities}.items():
        yield _setting(f"entities.{name}", values[0] if len(values) == 1 else values)
    if kind == "timeseries":
        yield _setting("regions_in", "columns", "or rows, if `check` asks", on=False)
    if kind == "matrix":
        yield _setting("log", True, "for counts", on=False)
    if kind == "nifti" and file_set.files:
        fmriprep = any(map(bids.is_confounds, file_set.files[0].parent.iterdir()))
        yield _setting("confounds", _CONFOUNDS, "columns of fMRIPrep's confounds file", on=fmriprep)
        yield _setting("max_fd", 0.5, "volumes with more motion, in mm, are left out", on=fmriprep)
        yield "# high_pass = 0.01  # Hz"
        yield "# low_pass = 0.1"
    if kind and kind not in ("features", "matrix"):
        yield _setting("connectivity", "correlation", "or fisher_z, partial_correlation")


def _covariates(columns: SubjectTable, stated: Stated, label: str | None) -> str:
    names = [name for name in columns.covariates() if name != label]
    note, on = "scored alone, as a baseline", bool(names)
    if stated.one_site:
        note, on = "only if every site gives the same, in any order", False
    elif stated.consortium and not stated.classes:
        note, on = "for other models; the private one does not use them", False
    return _setting("covariates", names or ["age", "sex", "motion"], note, on=on)


def _model_settings(stated: Stated, kind: str | None) -> list[str]:
    """The choice that docs/guides/choose-a-model.md gives for data in one place."""
    model, note = recommended.MODEL, "of each scan's correlations, which predicts better than they do"
    losses = [
        _setting("loss", model["loss"], 'the paper has "hinge"; "logistic" gives probabilities'),
        _setting("class_weight", model["class_weight"], "gives a site's classes the same weight"),
    ]
    if stated.target:
        losses = [_setting("loss", "squared", '"huber" gives less weight to outlying targets')]
    return [
        "",
        "[features]",
        _setting("logarithm", True, note, on=kind not in ("features", "matrix")),
        "",
        "[model]",
        _setting("penalty", model["penalty"], "or graphnet, fused_lasso or total_variation, with an atlas"),
        _setting(
            "coupling",
            model["coupling"],
            "or separate, pooled; for a consortium, see `federated init --consortium`",
        ),
        *losses,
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
