"""From a study file to the analyses that it asks for. No data are read."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from federated.analyses import find_analysis
from federated.analyses.analysis import Analysis
from federated.analyses.linear.objective.couplings import WITH_A_MEAN
from federated.atlas import Atlas, load_atlas
from federated.errors import InputError
from federated.settings.files import read_settings
from federated.settings.study import StudySettings
from federated.text import first_few


class Planned(NamedTuple):
    study: StudySettings
    analysis: Analysis


def read_study(path: Path) -> tuple[Planned, Atlas | None]:
    study = read_settings(path, StudySettings)
    atlas = study_atlas(study)
    try:
        return Planned(study, plan_study(study, atlas)), atlas
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def plan_study(study: StudySettings, atlas: Atlas | None) -> Analysis:
    analysis = find_analysis(study.analysis_name).from_study(study, atlas)
    if study.data:
        analysis.check_outcome(study.data.outcome)
    return analysis


def check_held_out_sites(analysis: Analysis, names: Sequence[str]) -> None:
    if names and not analysis.serves_new_sites:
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
    return None if study.atlas is None else load_atlas(study.atlas, study.folder, networks=study.networks)
