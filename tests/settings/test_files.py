from pathlib import Path

import pytest

from federated.errors import InputError
from federated.settings.data import DataSettings
from federated.settings.files import read_settings
from federated.settings.section import Section

DATA = '[data]\nsubjects = "t.csv"\nid = "id"\nkind = "timeseries"\nfiles = "~/scans/{id}.npy"\n'


class File(Section):
    data: DataSettings


def read(tmp_path, text):
    (tmp_path / "s.toml").write_text(text, encoding="utf-8")
    return read_settings(tmp_path / "s.toml", File).data


def test_paths_start_at_the_file_or_at_home(tmp_path):
    data = read(tmp_path, "\ufeff" + DATA)
    assert data.subjects == (tmp_path / "t.csv",)
    assert data.files == (Path.home() / "scans/{id}.npy",)
    assert data.cache.parent == tmp_path


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (DATA + 'lable = "dx"', "data: 'lable' is not a setting. Did you mean 'label'"),
        (DATA + "keep = { age = { minimum = 3 } }", "data.keep.age: 'minimum' is not a setting"),
        (DATA.replace('id = "id"', ""), "data.id: this setting is required"),
        (DATA.replace("timeseries", "series"), "data.kind: should be 'correlation'.*got 'series'"),
        (DATA + "max_fd = -1\nt_r = nan", "(?s)2 settings need fixing.*max_fd.*t_r"),
        (DATA + 'label = "dx"\ncase = 1', "never guessed"),
        (DATA + 'label = "dx"\ncase = [1, 2]\ncontrol = "2.0"', "'2' is under both"),
        (DATA + "high_pass = 0.1\nlow_pass = 0.01", "high_pass must be below"),
        (DATA + "radius = 4", "radius has no effect"),
        (DATA + r'cache = "C:\Users"', "not valid TOML.*line 6"),
        ("a = " + "[" * 5000, "nested too deeply|not valid TOML"),
        ("#" * 2_000_000, "over 1 MB"),
    ],
    ids=range(12),
)
def test_errors_name_the_file_the_key_and_the_cause(tmp_path, text, message):
    with pytest.raises(InputError, match=message) as caught:
        read(tmp_path, text)
    assert "s.toml" in str(caught.value)
