import sys
from types import SimpleNamespace

import numpy as np

from federated.cli import main
from federated.data import readers
from federated.data.loading import load_cohort
from federated.data.readers.arrays import Array
from federated.settings.site import read_study_or_site
from tests.site_files import REGIONS, pearson, series


def read_raw(path, variable):
    return Array(np.fromfile(path).reshape(REGIONS, -1))


def test_a_new_format_is_one_function_and_one_line(folder, monkeypatch):
    monkeypatch.setitem(sys.modules, "raw", SimpleNamespace(read=read_raw))
    monkeypatch.setattr(readers, "READERS", [readers.Reader("raw:read", (".raw",), regions_in="rows")])
    monkeypatch.chdir(folder.path)
    folder.table([f"s{i}" for i in range(4)])
    for i in range(4):
        series(i).T.tofile(f"s{i}.RAW")
    assert main(["init", "subjects.csv", "--case", "1", "--control", "0"]) == 0
    cohort = load_cohort(read_study_or_site("study.toml").data, None, None, workspace=None)
    np.testing.assert_allclose(cohort.features, [pearson(series(i)) for i in range(4)], atol=1e-6)
