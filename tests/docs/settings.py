"""Check the content of a study or site file as far as can be done without the files that it names."""

from federated.settings.site import SiteSettings
from federated.settings.study import StudySettings
from federated.study.planning import plan_study
from tests.site_files import ATLAS


def validate(values):
    if "name" in values:
        SiteSettings.model_validate(values)
        return
    study = StudySettings.model_validate(values)
    if study.data is None or study.data.label:  # otherwise it is only for prediction
        plan_study(study, ATLAS if study.atlas else None)
