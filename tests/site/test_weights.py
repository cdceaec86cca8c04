import json

import numpy as np
import pytest

from federated.errors import InputError
from federated.site.weights import SiteModel
from federated.storage import atomic_write

# Format 1, spelt out: every later release must still open this.
ABOUT = {
    "format": 1,
    "site": "Zürich",
    "model_id": "a-1",
    "intercept": -0.25,
    "settings": {"coupling": "multitask"},
    "measure": "correlation",
    "names_digest": "",
}


def write(path, about=ABOUT, weights=(0.0, 1.5, 0.0)):
    np.savez(path, about=np.array(json.dumps(about)), weights=np.array(weights), centres=np.eye(3))
    return path


def test_format_1_opens_and_is_what_is_written(tmp_path):
    model = SiteModel.load(write(tmp_path / "old.npz"))
    assert (model.site, model.intercept, model.weights.tolist()) == ("Zürich", -0.25, [0, 1.5, 0])
    model.save(tmp_path / "new")
    with np.load(tmp_path / "new" / "weights-a-1.npz", allow_pickle=False) as saved:
        assert json.loads(saved["about"].item()) == ABOUT
        np.testing.assert_array_equal(saved["centres"], np.eye(3))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"about": ABOUT | {"format": 2}}, "newer release"),
        ({"about": {"format": 1}}, "not a saved model"),
        ({"weights": [np.nan]}, "finite"),
        ({"weights": [{}]}, "allow_pickle"),
    ],
)
def test_other_files_are_refused_by_name(tmp_path, changes, message):
    with pytest.raises(InputError, match=f"other.npz.*{message}"):
        SiteModel.load(write(tmp_path / "other.npz", **changes))


def test_a_damaged_file_is_refused_or_read_correctly(tmp_path):
    SiteModel.load(write(tmp_path / "model.npz")).save(tmp_path)
    path, rng, refused = tmp_path / "weights-a-1.npz", np.random.default_rng(0), 0
    whole = path.read_bytes()
    for at in range(0, len(whole), 3):
        for damaged in (whole[:at], whole[:at] + rng.bytes(1) + whole[at + 1 :]):
            path.write_bytes(damaged)
            try:
                assert SiteModel.load(path).weights.tolist() == [0, 1.5, 0]
            except InputError:
                refused += 1
    assert refused > len(whole) / 3


def test_an_interrupted_write_leaves_the_old_file_and_nothing_else(tmp_path):
    path = tmp_path / "kept"
    path.write_text("old")
    with pytest.raises(KeyboardInterrupt), atomic_write(path) as file:
        file.write(b"new")
        raise KeyboardInterrupt
    assert [(found, found.read_text()) for found in tmp_path.iterdir()] == [(path, "old")]
