import os

import numpy as np
import pytest

from federated.atlas import Atlas
from federated.data.connectomes import scans
from tests.site_files import CENTRES, NAMES, pearson, series


@pytest.fixture
def computed(folder, monkeypatch):
    """Two subjects, loaded once; then the files of each connectome that is computed after that."""
    folder.subjects(2)
    folder.load()
    calls, compute = [], scans.Extractor._connectome
    monkeypatch.setattr(scans.Extractor, "_connectome", lambda *args: calls.append(args[1]) or compute(*args))
    return calls


def test_nothing_is_computed_twice(folder, computed):
    cohort = folder.load(case=0, control=1)
    assert not computed
    np.testing.assert_allclose(cohort.features, [pearson(series(1)), pearson(series(2))], atol=1e-6)


def test_a_changed_file_is_noticed_even_with_its_size_and_date_kept(folder, computed):
    before = (folder.path / "scans/2.npy").stat()
    path = folder.write("scans/2.npy", series(9))
    while path.stat().st_ctime_ns == before.st_ctime_ns or path.stat().st_mtime_ns != before.st_mtime_ns:
        os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    np.testing.assert_allclose(folder.load().features[1], pearson(series(9)), atol=1e-6)
    assert computed == [[path]]


@pytest.mark.parametrize(
    "change",
    [{"connectivity": "fisher_z"}, {"detrend": True}, {"atlas": Atlas(CENTRES, NAMES)}, {"cache": False}],
)
def test_changed_settings_are_noticed(folder, computed, change):
    folder.load(**change)
    assert len(computed) == 2


def test_a_damaged_entry_is_computed_again(folder, computed):
    for entry in (folder.path / ".federated-cache").glob("*.edges"):
        entry.write_bytes(entry.read_bytes()[:-4] + b"\0\0\0\0")
    np.testing.assert_allclose(folder.load().features[0], pearson(series(1)), atol=1e-6)
    assert len(computed) == 2


def test_a_cache_that_cannot_be_written_costs_only_time(folder, computed):
    assert folder.load(cache="subjects.csv/cache").ids == ("1", "2")
