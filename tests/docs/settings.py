"""Check the content of a study or site file as far as can be done without the files that it names."""

from federated.atlas import Atlas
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
        blocks = {name: block.atlas and ATLAS for name, block in study.blocks.items()}
        plan_study(study, Atlas(None, blocks=blocks) if blocks else study.atlas and ATLAS)
