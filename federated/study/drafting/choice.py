"""Choose among the sets of files that could be a study's data, or ask."""

import re
import shlex
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from federated.atlas import BUILT_IN, Atlas, load_atlas
from federated.atlas.images import is_image
from federated.data.connectomes.scans import Extractor
from federated.data.files import bids, runs
from federated.errors import InputError
from federated.settings.data import DataSettings
from federated.study.drafting.contents import Contents
from federated.study.drafting.file_sets import FileSet

NEARLY_ALL = 0.8  # the share of people that a set of files must have to be taken unasked
_FEW_SIGNALS = 3  # such as those of white matter and CSF
_CHOICES_SHOWN = 30
_SPACE_OF_BUILT_IN = "MNI152NLin2009cAsym"


@dataclass(frozen=True)
class Wanted:
    """What the user said of the files."""

    files: Sequence[str] = ()
    entities: runs.Entities = field(default_factory=dict)
    atlas: str | None = None  # a file, a built-in name, or the atlas's name in the files' names


@dataclass
class Candidate:
    """One choice of data."""

    id: str
    file_set: FileSet
    contents: Contents
    passed_over: list[FileSet] = field(default_factory=list)


def stated_atlas(text: str | None) -> Atlas | None:
    """None for a bare word, which names the atlas as the files' names do."""
    is_word = not text or (
        text.lower() not in BUILT_IN and re.fullmatch(r"[\w+-]+", text) and not Path(text).is_file()
    )
    return None if is_word else load_atlas(text or "")


def choose(choices: list[Candidate], wanted: Wanted) -> Candidate:
    """Each step keeps the choices that pass it, unless none does. More than one at the end is a question."""

    def prefer(test: Callable[[Candidate], object]) -> None:
        nonlocal choices
        choices = [each for each in choices if test(each)] or choices

    def has(each: Candidate, name: str, value: str) -> bool:
        """Whether it has this value, and nearly everybody has files with it, of whichever session."""
        having = [
            other.file_set for other in choices if bids.has_entities(other.file_set.files[0], {name: [value]})
        ]
        everybody = set().union(*(other.file_set.people for other in choices))
        enough = len(set().union(*(other.people for other in having))) >= NEARLY_ALL * len(everybody)
        return enough and each.file_set in having

    atlas = stated_atlas(wanted.atlas)
    if wanted.atlas and atlas is None and not any(is_named(each, wanted.atlas) for each in choices):
        load_atlas(wanted.atlas)  # which says that there is none
    if atlas is not None:
        prefer(lambda each: each.contents.fit(atlas))
        prefer(lambda each: each.contents.fit(atlas) > 1)  # by their regions' names
    if wanted.atlas:
        prefer(lambda each: is_named(each, wanted.atlas or ""))
    # Beside scans, a file with one column is more likely motion than features.
    prefer(lambda each: each.contents.kind != "features" or not each.file_set.files)
    prefer(
        lambda each: all(min(array.values.shape) > _FEW_SIGNALS for array in each.contents.arrays.values())
    )
    prefer(lambda each: not each.contents.dense)
    prefer(lambda each: not any(map(is_raw_bids, each.file_set.files[:1])))
    prefer(lambda each: not any(_is_made_from(each, other) for other in choices))
    if len({each.file_set.roots for each in choices}) == 1 and choices[0].file_set.roots:
        if not any(has(each, "task", "") for each in choices):  # as a structural connectome has none
            prefer(lambda each: has(each, "task", "rest"))
        space = _SPACE_OF_BUILT_IN if (wanted.atlas or "grid").lower() in BUILT_IN else ""
        named = re.search(r"(?:space|tpl)-([A-Za-z0-9]+)", wanted.atlas or "")
        prefer(
            lambda each: each.contents.kind == "nifti" and has(each, "space", named[1] if named else space)
        )
    if len(choices) > 1 and not _are_the_same(choices):
        raise ask(choices)
    prefer(lambda each: each.contents.kind == "timeseries")
    return choices[0]


def is_raw_bids(path: Path) -> bool:
    found = bids.entities(path)
    return is_image(path) and "sub" in found and found.keys().isdisjoint(("space", "desc"))


def is_named(each: Candidate, atlas: str) -> bool:
    """Whether the files' names have the atlas's name, or the atlas's file has theirs."""
    path = next(iter(each.file_set.files), Path())
    name = runs.WORD.findall(Path(atlas).name.partition(".")[0].casefold())
    words = runs.WORD.findall(str(Path(*path.parts[-3:])).casefold())
    label = bids.entities(path).get("seg", "").casefold()
    return f" {' '.join(name)} " in f" {' '.join(words)} " or (
        bool(label) and label in ("".join(name), *name)
    )


def _is_made_from(each: Candidate, other: Candidate) -> bool:
    """Of one pipeline's forms of a scan, time series are the least work that still allows every measure."""
    if (
        not each.file_set.roots
        or each.file_set.roots != other.file_set.roots
        or other.contents.kind != "timeseries"
    ):
        return False
    one, series = each.file_set.files[0], other.file_set.files[0]
    # As dwi is not func, and one session is not another.
    if one.parent.name != series.parent.name or each.file_set.session != other.file_set.session:
        return False
    return each.contents.kind != "timeseries" or (one.suffix == ".nii" and series.suffix != ".nii")


def _are_the_same(choices: list[Candidate]) -> bool:
    """Whether all give the same correlations, as DPABI's signals, matrices and Fisher z do."""
    kinds = {each.contents.kind for each in choices}
    if not kinds <= {"timeseries", "correlation", "fisher_z"}:
        return False
    if any(each.file_set.people != choices[0].file_set.people for each in choices):
        return False
    with suppress(InputError):
        for place in (0, -1):
            first, *others = (_correlations(each, each.file_set.files[place]) for each in choices)
            if not first.size or any(
                o.shape != first.shape or np.abs(o - first).max() > 1e-4 for o in others
            ):
                return False
        return len({len(each.file_set.files) for each in choices}) == 1
    return False


def _correlations(each: Candidate, path: Path) -> NDArray[np.float32]:
    data = DataSettings.model_validate(
        {"subjects": path, "id": each.id, "files": path, "kind": each.contents.kind}
    )
    return Extractor(data, None, each.file_set.files, None).extract([path])[0]


def shown(path: Path) -> str:
    """As the user would type it."""
    return shlex.quote(str(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path))


def options(file_set: FileSet) -> str:
    """Those of `init` that choose it."""
    entities = [f"{name}={','.join(values)}" for name, values in file_set.entities.items()]
    paths, alike = file_set.patterns, file_set.patterns[0].with_name(f"*{file_set.patterns[0].suffix}")
    if len(paths) > 2 and sorted(alike.parent.glob(alike.name)) == paths:
        paths = [alike]
    return " ".join(["--files", *map(shown, paths), *["--entities"] * bool(entities), *entities])


def ask(choices: list[Candidate]) -> InputError:
    lines = [
        f"  {options(each.file_set)}  # {each.contents.kind or 'matrices'}, "
        f"{len(each.file_set.people):,} subjects"
        for each in choices
    ]
    more = [f"  … and {len(lines) - _CHOICES_SHOWN:,} more"] * (len(lines) > _CHOICES_SHOWN)
    first = (
        "The subjects have several sets of files, such as of other atlases, sessions or pipelines. Run the "
        "command again with --atlas or one of these:"
    )
    last = "To use several together, give them all after one --files, or as in --entities ses=1,2."
    return InputError("\n".join([first, *lines[:_CHOICES_SHOWN], *more, last]))
