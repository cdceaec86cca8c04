"""Features in other units are refused, and a scanner's offset or an odd subject is not."""

import numpy as np
import pytest

from federated import adapt_study, predict_study, run_study
from federated.cli import main
from federated.errors import InputError, SiteError
from tests.study.prediction.test_columns import (
    NAMES,
    people,
    write,
)

THICKNESS = NAMES[:8]


def changed(table, columns, factor=1.0, offset=0.0):
    return table.assign(**{name: table[name] * factor + offset for name in columns})


@pytest.fixture(scope="module", params=["mixed", "one unit", "standardize", "gp"])
def model(request, tmp_path_factory):
    folder, kind = tmp_path_factory.mktemp("units"), request.param
    sections = {"features": {"standardize": kind == "standardize"}}
    sections |= {"model": {"classifier": "gp"}} if kind == "gp" else {}
    data = {"columns": THICKNESS if kind == "one unit" else NAMES}
    run_study(write(folder / "old", people(0, "ab"), (), data, **sections), folder / "results")
    return folder / "results"


@pytest.mark.parametrize(("count", "factor"), [(60, 0.1), (60, 1000), (1, 0.1), (3, 10)])
def test_other_units_are_refused(model, tmp_path, count, factor):
    study = write(tmp_path / "new", changed(people(1, "a"), THICKNESS, factor)[:count], ())
    with pytest.raises(InputError, match=r"other units.* 8 of \d+ columns.*'lh_region0_thickness' is about"):
        predict_study(model, study)


def test_an_offset_an_odd_subject_and_repeat_scans_are_predicted(model, tmp_path):
    new = people(1, "a")
    odd = new.copy()
    odd.loc[0, THICKNESS] *= 2
    odd.loc[0, "eTIV"] = 9999
    repeats = new.loc[[0] * 12].assign(id=range(12))
    repeats[THICKNESS] += np.random.default_rng(0).normal(0, 0.002, (12, 8))
    for i, table in enumerate([changed(new, THICKNESS, 2, 50), odd, odd[:1], odd[:3], repeats]):
        assert len(predict_study(model, write(tmp_path / f"new{i}", table, ())).rows) == len(table)


def test_the_mean_model_refuses_with_nothing_of_one_site(tmp_path):
    run_study(write(tmp_path / "old", people(0, "ab")), tmp_path / "results")
    first, second = tmp_path.glob("results/sites/*/mean-*.npz")
    with np.load(first) as one, np.load(second) as other:
        assert all(np.array_equal(one[key], other[key]) for key in {*one, *other})
    study = write(tmp_path / "new", people(1, "z", unit=0.001))
    with pytest.raises(InputError, match=r"1 of 10 columns.*'eTIV' is about [\d,]{3,5} times smaller"):
        predict_study(first, study)
    with pytest.raises(InputError, match="other units"):
        adapt_study(first, study, tmp_path / "adapted.npz")


@pytest.mark.parametrize("factor", [0.1, 10])
def test_a_training_site_in_other_units_is_noticed(tmp_path, factor):
    table = people(0, "abcdef")
    table.loc[table.site == "c", THICKNESS] *= factor
    with pytest.raises((InputError, SiteError), match=r"'c'.*other units"):
        run_study(write(tmp_path / "study", table), tmp_path / "results")


def test_gp_predict_refuses_too(tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table = people(0, "a").rename(columns={"dx": "Class"})
    table[["id", "Class"]].to_csv("labels.csv", index=False)
    table[["id", *THICKNESS]].to_csv("mm.csv", index=False)
    changed(table, THICKNESS, 0.1)[["id", *THICKNESS]].to_csv("cm.csv", index=False)
    assert main(["gp", "fit", "mm.csv", "--labels", "labels.csv", "--out", "gp.npz"]) == 0
    assert main(["gp", "predict", "gp.npz", "cm.csv", "--out", "cm-out.csv"]) == 2
    assert "other units" in capsys.readouterr().err
