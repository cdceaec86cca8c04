import numpy as np
import pytest

from federated.errors import InputError
from federated.storage import checkpoints
from federated.storage.checkpoints import Checkpoints

ARRAYS = [np.array([7]), np.array([[0.5, -2.0]])]


def test_a_record_that_is_cut_short_or_changed_anywhere_is_missing(tmp_path):
    store = Checkpoints(tmp_path, "study")
    store.save("fit", ARRAYS)
    assert [array.tolist() for array in store.load("fit")] == [[7], [[0.5, -2.0]]]
    assert store.load("another") is None
    (path,) = tmp_path.glob("checkpoints/study/*")
    whole = path.read_bytes()
    for at in range(len(whole)):
        for damaged in (whole[:at], whole[:at] + bytes([whole[at] ^ 4]) + whole[at + 1 :]):
            path.write_bytes(damaged)
            assert store.load("fit") is None


def test_format_1_opens(tmp_path):
    (tmp_path / "checkpoints" / "study").mkdir(parents=True)
    (tmp_path / "checkpoints" / "study" / "fit").write_bytes(
        bytes.fromhex(
            "8176e08c010000000a0f08051201011a0807000000000000000a"
            "180803120201021a10000000000000e03f00000000000000c0"
        )
    )
    assert [array.tolist() for array in Checkpoints(tmp_path, "study").load("fit")] == [[7], [[0.5, -2.0]]]


def test_a_newer_format_is_refused_and_kept(tmp_path, monkeypatch):
    store = Checkpoints(tmp_path, "study")
    with monkeypatch.context() as later:
        later.setattr(checkpoints, "FORMAT", 2)
        store.save("fit", ARRAYS)
    with pytest.raises(InputError, match="newer release"):
        store.load("fit")


def test_discarding_one_study_leaves_the_others(tmp_path):
    first, second = Checkpoints(tmp_path, "a"), Checkpoints(tmp_path, "b")
    first.save("fit", ARRAYS)
    second.save("fit", ARRAYS)
    first.discard()
    assert first.load("fit") is None and second.load("fit")
    second.discard()
    assert not list(tmp_path.iterdir())
