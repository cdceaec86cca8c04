import numpy as np
import pytest

from federated.errors import InputError
from federated.settings.files import read_settings
from federated.settings.study import StudySettings
from federated.study.planning import study_atlas
from tests.site_files import save_image

DATA = '[data]\nsubjects = "t.csv"\nid = "id"\nkind = "features"\n'


def read(tmp_path, text):
    (tmp_path / "s.toml").write_text(text, encoding="utf-8")
    return read_settings(tmp_path / "s.toml", StudySettings)


def test_networks_come_from_an_image_beside_the_study_file(tmp_path):
    (tmp_path / "nodes.csv").write_text("x,y,z\n10,10,10\n50,10,10\n", encoding="utf-8")
    labels = np.full((30, 10, 10), 7, dtype=np.int16)
    labels[15:] = 2
    save_image(tmp_path / "networks.nii", labels, np.diag([2.0, 2, 2, 1]))
    study = read(tmp_path, f'atlas = "nodes.csv"\nnetworks = "networks.nii"\n{DATA}')
    assert study_atlas(study).networks == ("7", "2")
    with pytest.raises(InputError, match="Give atlas too"):
        read(tmp_path, f'networks = "networks.nii"\n{DATA}')
    with pytest.raises(InputError, match=r"absent\.nii"):
        study_atlas(read(tmp_path, f'atlas = "nodes.csv"\nnetworks = "absent.nii"\n{DATA}'))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (DATA + 'atlas = "grid"', "'atlas' is under [data]. Move it above the first [table] or"),
        (DATA + "[model]\nfolds = 3", "'folds' is under [model]. Move it under [validation]."),
        ("lam = 0.1\n" + DATA, "'lam' is above the first [table]. Move it under [model]."),
    ],
)
def test_a_misplaced_setting_is_told_where_to_go(tmp_path, text, message):
    with pytest.raises(InputError) as caught:
        read(tmp_path, text)
    assert message in str(caught.value)
