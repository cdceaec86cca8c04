"""A simulated study's subjects as arrays, for notebooks and the estimators."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from federated.atlas import Atlas
from federated.data.cohort import Cohort
from federated.data.loading import cohort_from, inspect_subjects
from federated.data.subjects.table import Subject
from federated.data.tables.cells import category
from federated.features.edges import edge_ends
from federated.outcomes import SeveralClasses, TwoClasses
from federated.results.folder import atlas_fields
from federated.results.support import regions_for
from federated.settings.data import DataSettings
from federated.settings.site import read_study_or_site
from federated.site.setup import ONLY_SITE, Files
from federated.study.planning import study_atlas

if TYPE_CHECKING:
    from pandas import DataFrame


@dataclass(frozen=True, eq=False)
class Study:
    """Row i of every array is the same subject, in the order of the subject table."""

    features: NDArray[np.floating]  # subjects × features, as read. The edges of a flat region are 0
    outcome: np.ndarray  # 1 for a case and 0 for a control; or the number; or the name of a class
    sites: NDArray[np.str_]
    covariates: "DataFrame | None"
    names: list[str]  # of the features; an edge has those of its two regions
    ids: list[str]
    groups: NDArray[np.intp] | None  # equal for relatives, and for one person's scans
    held_out: NDArray[np.bool_]
    atlas: Atlas | None
    blocks: dict[str, dict[str, Any]] | None = (
        None  # each one's columns and atlas, as the estimators take them
    )

    def __repr__(self) -> str:
        subjects, features = self.features.shape
        return f"Study({subjects:,} subjects at {len(set(self.sites))} sites, {features:,} features)"


def load_study(study: str | Path) -> Study:
    """The subjects that a study file, or one site's own file, would train on or hold out."""
    settings = read_study_or_site(Path(study).expanduser())
    data, atlas = settings.data, study_atlas(settings)  # without the steps under [features]
    assert data
    inspection = inspect_subjects(data, atlas)
    subjects, cohort = inspection.included, cohort_from(inspection)
    names, blocks = [] if data.blocks else _names(cohort, data.measure, atlas), {}
    for name, files in Files(data, atlas).blocks.items():
        own = _names(cohort.blocks[name], files.measure, files.atlas)
        blocks[name] = {"columns": slice(len(names), len(names) + len(own)), "atlas": files.atlas}
        names += [f"{name}: {each}" for each in own]
    return Study(
        features=cohort.features,
        outcome=_outcome(cohort),
        sites=np.array([subject.site or ONLY_SITE for subject in subjects]),
        covariates=_covariates(data, subjects, cohort),
        names=names,
        ids=list(cohort.ids),
        groups=cohort.groups,
        held_out=np.zeros(len(subjects), dtype=bool) if cohort.held_out is None else cohort.held_out,
        atlas=None if blocks else atlas,
        blocks=blocks or None,
    )


def _outcome(cohort: Cohort) -> np.ndarray:
    if isinstance(cohort.outcome, SeveralClasses):  # whose codes would pass for a number
        return np.array([cohort.outcome.call(label) for label in cohort.labels])
    return (cohort.labels > 0).astype(int) if isinstance(cohort.outcome, TwoClasses) else cohort.labels


def _covariates(data: DataSettings, subjects: list[Subject], cohort: Cohort) -> "DataFrame | None":
    if cohort.covariates is None:
        return None
    import pandas as pd

    table = pd.DataFrame(cohort.covariates, columns=list(cohort.covariate_names))
    for place in cohort.covariates_in_words:
        cells = [subject.cells[data.covariates[place]] for subject in subjects]
        spellings = {category(cell): cell for cell in reversed(cells) if cell}  # the first of each
        table[table.columns[place]] = pd.Categorical([spellings[category(c)] if c else None for c in cells])
    return table


def _names(cohort: Cohort, measure: str, atlas: Atlas | None) -> list[str]:
    count = cohort.features.shape[1]
    if cohort.feature_names:
        return list(cohort.feature_names)
    regions = regions_for(count, measure, atlas_fields(atlas))
    if regions is None:
        return [str(column) for column in range(count)]
    return [f"{regions.names[a]} - {regions.names[b]}" for a, b in edge_ends(np.arange(count)).T.tolist()]
