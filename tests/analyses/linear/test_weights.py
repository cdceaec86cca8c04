import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from federated.analyses.linear.site.weights import SiteModel
from federated.errors import InputError
from federated.features.transform import Scaling, Transform
from federated.storage.files import atomic_write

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


def test_format_1_opens_whole(tmp_path):
    model = SiteModel.load(write(tmp_path / "old.npz"))
    model.save(tmp_path / "new")
    for found in (model, SiteModel.load(tmp_path / "new" / "weights-a-1.npz")):
        assert (found.site, found.intercept, found.weights.tolist()) == ("Zürich", -0.25, [0, 1.5, 0])
        assert (found.settings, found.measure) == (ABOUT["settings"], "correlation")
        assert found.mean_model() is None and not found.transform.steps
        np.testing.assert_array_equal(found.centres, np.eye(3))


def test_a_file_from_release_0_1_opens_whole():
    """From `federated simulate --regions 12 --sites 2 --subjects 40 --effect 0.3` and `federated fit`."""
    path = Path(__file__).with_name("weights-format-1.npz")
    model = SiteModel.load(path)
    with np.load(path) as stored:
        about = json.loads(stored["about"].item())
        assert about.pop("format") == 1 and stored["weights"].any()
        for name, value in (about | {name: stored[name] for name in ("weights", "centres")}).items():
            np.testing.assert_equal(getattr(model, name), value)


@pytest.mark.parametrize(
    "changes",
    [
        {"mean": np.zeros(3)},
        {"scaling.mean": np.zeros(2)},
        {"scaling.deviation": np.full(3, np.nan)},
        {"scaling.mean": None, "scaling.deviation": None},
        {"other.mean": np.zeros(3)},
    ],
)
def test_parts_that_do_not_fit_the_weights_are_refused(tmp_path, changes):
    path, transform = tmp_path / "model.npz", Transform((Scaling(np.zeros(3), np.ones(3)),))
    replace(SiteModel.load(write(path)), transform=transform, mean=np.ones(4)).write(path)
    assert SiteModel.load(path).mean_model().transform.arrays().keys() == transform.arrays().keys()
    with np.load(path) as stored:
        arrays = {name: array for name, array in (dict(stored) | changes).items() if array is not None}
    np.savez(path, **arrays)
    with pytest.raises(InputError, match="damaged"):
        SiteModel.load(path)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"about": ABOUT | {"format": 5}}, "newer release"),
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
