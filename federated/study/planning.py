"""From a study file to the analyses that it asks for. No data are read."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from federated.analyses import find_analysis
from federated.analyses.analysis import Analysis
from federated.analyses.linear.objective.couplings import WITH_A_MEAN
from federated.atlas import Atlas
from federated.errors import InputError
from federated.features.blocks import BLOCKS
from federated.settings.blocks import atlas_of
from federated.settings.files import read_settings
from federated.settings.study import AnalysisSettings, StudySettings
from federated.text import first_few


class Planned(NamedTuple):
    study: StudySettings
    analysis: Analysis


def read_study(path: Path) -> tuple[Planned, Atlas | None]:
    return _planned(path, read_settings(path, StudySettings))


def read_statistics(path: Path, overrides: Mapping[str, float]) -> tuple[Planned, Atlas | None]:
    """The group statistics of a study's subjects, whatever else its file asks for."""
    study = read_settings(path, StudySettings)
    own = study.analysis if study.analysis_name == "statistics" else None
    if study.consortium and (overrides or not own):
        raise InputError(
            f"{path}: a consortium runs only what its sites have approved. In a copy of this file, put "
            '[analysis] with name = "statistics" and its settings in place of the model, and propose it.'
        )
    settings = {"name": "statistics", **(own.model_dump() if own else {}), **overrides}
    unused = {
        name: StudySettings.model_fields[name].default for name in ("features", "validation", "compare")
    }
    return _planned(path, study.model_copy(update=unused | {"analysis": AnalysisSettings(**settings)}))


def _planned(path: Path, study: StudySettings) -> tuple[Planned, Atlas | None]:
    atlas = study_atlas(study)
    try:
        return Planned(study, plan_study(study, atlas)), atlas
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def plan_study(study: StudySettings, atlas: Atlas | None) -> Analysis:
    if study.blocks and study.analysis_name != BLOCKS:
        raise InputError(
            "Only the linear model and the Gaussian process take blocks. For anything else, write a study "
            "file with one block's settings under [data]."
        )
    analysis = find_analysis(study.analysis_name).from_study(study, atlas)
    if study.data:
        analysis.check_outcome(study.data.outcome)
    return analysis


def check_held_out_sites(analysis: Analysis, names: Sequence[str]) -> None:
    if names and analysis.tests_held_out and not analysis.serves_new_sites:
        raise InputError(
            f"Everybody at {first_few(names, 5)} is held out, and this analysis has no mean model to test "
            f"there. Use a linear model with coupling = {WITH_A_MEAN}, or leave them out with `drop`."
        )


def plan_comparison(
    study: StudySettings, atlas: Atlas | None, names: Iterable[str]
) -> tuple[dict[str, Planned], dict[str, str]]:
    """The models that these settings allow, and why they do not allow the others."""
    planned, reasons = {}, {}
    for name in names:
        single = study.for_model(name)
        try:
            planned[name] = Planned(single, plan_study(single, atlas))
        except InputError as error:
            reasons[name] = str(error)
    return planned, reasons


def study_atlas(study: StudySettings) -> Atlas | None:
    return atlas_of(study)
