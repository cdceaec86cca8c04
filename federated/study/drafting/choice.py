"""Look inside the sets of files that could be a study's data, and choose among them or ask."""

import re
import shlex
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from federated.atlas import BUILT_IN, Atlas, load_atlas
from federated.atlas.images import is_dense, is_image
from federated.data.connectomes import matrices, orientation, regions
from federated.data.connectomes.scans import Extractor
from federated.data.files import bids, runs
from federated.data.readers.arrays import Array, read_array
from federated.errors import InputError, SubjectError
from federated.settings.data import DataSettings, Kind
from federated.study.drafting.file_sets import FileSet

_MIN_VOLUMES = DataSettings.model_fields["min_volumes"].default
_NEAR_ONE = 0.9
_NEARLY_DEFINITE = -0.05  # the least eigenvalue that rounding and averaging leave in correlations
NEARLY_ALL = 0.8  # the share of people that a set of files must have to be taken unasked
_FEW_SIGNALS = 3  # such as those of white matter and CSF
_CHOICES_SHOWN = 30
_SPACE_OF_BUILT_IN = "MNI152NLin2009cAsym"


@dataclass(frozen=True)
class Contents:
    """What a sample of the subjects' files proves about them."""

    kind: Kind | None  # None if they are matrices whose values could be of several kinds
    arrays: dict[Path, Array] = field(default_factory=dict)
    dense: bool = False  # CIFTI, if they are images

    def question(self, atlas: Atlas | None) -> str:
        """What the user has to state, if anything."""
        if self.kind is None:
            return (
                'The matrices do not show what their values are. Set kind = "correlation" or "fisher_z", '
                'or "matrix" for anything else, such as counts or z statistics.'
            )
        if self.dense and (atlas is None or atlas.grayordinates is None):
            return "The scans are dense CIFTI. Set atlas to a .dlabel.nii file."
        if self.kind == "timeseries" and not orientation.usual(self.arrays, atlas, _MIN_VOLUMES).axis:
            return orientation.QUESTION
        return ""

    def fit(self, atlas: Atlas) -> int:
        """2 if the atlas has the files' names or labels, 1 if only its size agrees, and otherwise 0."""
        if self.kind == "nifti":
            return int(self.dense == (atlas.grayordinates is not None))
        if self.kind == "features":
            return 0
        lying = orientation.Orientation(None, atlas, _MIN_VOLUMES, lambda: self.arrays)
        fits = []
        for path, array in self.arrays.items():
            try:
                if self.kind == "timeseries":
                    upright = lying.upright(array, path)[0]
                    values, namings = upright.values, upright.headers
                else:
                    values, namings = matrices.square(array, path)
            except SubjectError:
                fits.append((0, 0))
            else:
                fits.append((regions.agreement(namings, values.shape[1], atlas), values.shape[1]))
        is_whole = any(count == atlas.n_regions for _, count in fits)
        return sorted(fits)[len(fits) // 2][0] if is_whole else 0


def look_inside(paths: Sequence[Path]) -> Contents:
    if is_image(paths[0]):
        return Contents("nifti", dense=is_dense(paths[0]))
    arrays = orientation.sample(paths, read_array) or {paths[0]: read_array(paths[0])}  # which says why not
    if all(min(array.values.shape) == 1 for array in arrays.values()):
        return Contents("features")
    found = []
    for path, array in arrays.items():
        with suppress(SubjectError):
            found.append(matrices.off_diagonal(matrices.square(array, path)[0], path))
    if all(array.kind for array in arrays.values()):
        return Contents(next(iter(arrays.values())).kind, arrays)
    if 2 * len(found) > len(arrays):
        return Contents(_kind_of_matrices(found), arrays)
    shapes = [array.values.shape for array in arrays.values()]
    all_square = len(shapes) > 1 and all(rows == columns for rows, columns in shapes)
    is_series = not all_square or any(array.regions_in for array in arrays.values())
    return Contents("timeseries" if is_series else None, arrays)


def _kind_of_matrices(found: list[tuple[matrices.Matrix, matrices.Matrix]]) -> Kind | None:
    """Each is its values off the diagonal, and what is known of the diagonal."""

    def most(votes: list[bool]) -> bool:
        return 2 * sum(votes) > len(votes)  # `check` names the odd ones

    can_be_r = most([not matrices.not_correlations(values, known) for values, known in found])
    can_be_z = most([not matrices.not_fisher_z(values, known) for values, known in found])
    largest = max(np.abs(values).max() for values, _ in found)
    if not can_be_r and not can_be_z:
        return "matrix"
    if can_be_r and most([known.size > 0 and np.allclose(known, 1, atol=0.01) for _, known in found]):
        return "correlation"
    if can_be_z and most([bool(np.isinf(known).any()) for _, known in found]):
        return "fisher_z"
    # Otherwise only the values tell: no signals can have a matrix of correlations with a negative eigenvalue.
    beyond_r = largest > 1.002 or most([known.size > 0 and known.min() > 2 for _, known in found])
    if can_be_z and beyond_r and most([_is_possible(np.tanh(values)) for values, _ in found]):
        return "fisher_z"
    if can_be_r and largest > _NEAR_ONE and most([_is_possible(values) for values, _ in found]):
        return "correlation"
    return None


def _is_possible(correlations: matrices.Matrix) -> bool:
    return bool(np.linalg.eigvalsh(correlations)[0] + 1 > _NEARLY_DEFINITE)


@dataclass(frozen=True)
class Wanted:
    """What the user said of the files."""

    files: Sequence[str] = ()
    entities: runs.Entities = field(default_factory=dict)
    atlas: str | None = None  # a file, a built-in name, or the atlas's name in the files' names


@dataclass
class Choice:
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


def choose(choices: list[Choice], wanted: Wanted) -> Choice:
    """Each step keeps the choices that pass it, unless none does. More than one at the end is a question."""

    def prefer(test: Callable[[Choice], object]) -> None:
        nonlocal choices
        choices = [each for each in choices if test(each)] or choices

    def has(each: Choice, name: str, value: str) -> bool:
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


def is_named(each: Choice, atlas: str) -> bool:
    """Whether the files' names have the atlas's name, or the atlas's file has theirs."""
    path = next(iter(each.file_set.files), Path())
    name = runs.WORD.findall(Path(atlas).name.partition(".")[0].casefold())
    words = runs.WORD.findall(str(Path(*path.parts[-3:])).casefold())
    label = bids.entities(path).get("seg", "").casefold()
    return f" {' '.join(name)} " in f" {' '.join(words)} " or (
        bool(label) and label in ("".join(name), *name)
    )


def _is_made_from(each: Choice, other: Choice) -> bool:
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


def _are_the_same(choices: list[Choice]) -> bool:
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


def _correlations(each: Choice, path: Path) -> NDArray[np.float32]:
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


def ask(choices: list[Choice]) -> InputError:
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
