"""Tables in mixed units with a scanner, from a study file to predictions."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from federated import adapt_study, predict_study, run_study
from federated.analyses.linear.site.weights import SiteModel
from federated.errors import InputError

NAMES = [*(f"lh_region{j}_thickness" for j in range(8)), "empty", "eTIV"]
MODEL = {"coupling": "shared", "loss": "logistic", "lam": 0.001, "gamma": 0.1, "mu": 1.0, "tol": 1e-6}


def people(seed, site_names="abc", unit=1.0):
    """Thickness tells the diagnosis, once age and the scanner are allowed for."""
    rng, count = np.random.default_rng(seed), 60 * len(site_names)
    table = pd.DataFrame({"id": [f"p{seed}x{i}" for i in range(count)], "dx": np.arange(count) % 2})
    table["site"], table["scanner"] = (
        np.repeat(list(site_names), 60),
        rng.choice(["GE", "Trio", "Prisma"], count),
    )
    table["age"], table["edu"] = rng.normal(14, 3, (2, count))
    shift = table.scanner.map({"GE": 0, "Trio": 3, "Prisma": -2}) + (table.age - 14) / 3
    signal = rng.normal(size=(count, 8)) + (0.9 * table.dx + shift).to_numpy()[:, None]
    table[NAMES] = np.column_stack(
        [2.5 + 0.1 * signal, np.zeros(count), unit * rng.normal(1.5e6, 1.5e5, count)]
    )
    return table


def write(path, table, covariates=("age", "edu", "scanner"), data=(), **sections):
    table.to_csv(path.with_suffix(".csv"), index=False)
    usual = {
        "subjects": f"{path.stem}.csv",
        "id": "id",
        "site": "site",
        "label": "dx",
        "case": 1,
        "control": 0,
    }
    usual |= {"kind": "features", "covariates": list(covariates), **dict(data)}
    lines = ['engine = "local"']
    defaults = {"model": MODEL, "features": {"remove_covariates": True}, "validation": {"folds": 0}}
    for title, values in ({"data": usual} | defaults | sections).items():
        lines += [f"[{title}]", *(f"{key} = {json.dumps(v).replace(':', ' =')}" for key, v in values.items())]
    path.with_suffix(".toml").write_text("\n".join(lines))
    return path.with_suffix(".toml")


def decisions(model, study):
    return np.array([row.decision for row in predict_study(model, study).rows])


@pytest.fixture(scope="module", autouse=True)
def without_reports():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("federated.study.running.draw_safely", lambda *_: None)
        yield


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("trained")
    found = run_study(write(folder / "old", people(0)), folder / "results")
    assert found["cohort"]["feature_names"] == NAMES
    assert found["model"]["features"] == ["remove_covariates", "rescale"]
    return folder / "results"


def test_columns_and_covariates_are_matched_by_name(trained, tmp_path):
    new = people(1, "abz")
    expected = decisions(trained, write(tmp_path / "new", new))
    assert roc_auc_score(new.dx, expected) > 0.9
    other = (
        new[new.columns[::-1]]
        .assign(notes="text", gap=np.nan, iq=100)
        .rename(columns={"age": "AGE_Y", "eTIV": "etiv"})
    )
    study = write(
        tmp_path / "other", other, ["scanner", "iq", "edu", "AGE_Y"], {"covariate_names": {"AGE_Y": "age"}}
    )
    np.testing.assert_array_equal(decisions(trained, study), expected)
    with pytest.raises(InputError, match="lack 1 of the model's 10 columns, such as 'eTIV'"):
        predict_study(trained, write(tmp_path / "less", new.drop(columns="eTIV")))
    with pytest.raises(InputError, match="'edu' is not among those given"):
        predict_study(trained, write(tmp_path / "iq", new.assign(iq=new.edu), ["age", "iq", "scanner"]))


def test_an_unseen_category_counts_as_missing(trained, tmp_path, caplog):
    new = people(1, "a")
    unseen = decisions(trained, write(tmp_path / "unseen", new.assign(scanner="Skyra")))
    assert "60 subjects have a 'scanner' that the model does not know" in caplog.text
    np.testing.assert_array_equal(unseen, decisions(trained, write(tmp_path / "gap", new.assign(scanner=""))))


def test_saved_weights_are_per_unit_and_adapting_does_not_depend_on_the_units(tmp_path):
    found = []
    for unit in (1.0, 1e-3):
        folder, new = tmp_path / str(unit), people(1, "z", unit)
        folder.mkdir()
        run_study(write(folder / "old", people(0, unit=unit), features={}), folder / "results")
        study = write(folder / "new", new)
        with np.load(next(folder.rglob("mean-*.npz"))) as file:
            by_hand = new[NAMES] @ file["weights"] + json.loads(file["about"].item())["intercept"]
        np.testing.assert_allclose(decisions(folder / "results", study), by_hand, atol=1e-4)
        adapt_study(folder / "results", study, folder / "adapted.npz", pull=0.1)
        found.append(decisions(folder / "adapted.npz", study))
        assert np.abs(found[-1] - by_hand).max() > 0.05
    np.testing.assert_allclose(*found, atol=0.01)


def test_a_gaussian_process_scales_and_matches_by_name(tmp_path):
    study = write(tmp_path / "old", people(0, "ab"), model={"classifier": "gp"})
    assert "rescale" in run_study(study, tmp_path / "results")["model"]["features"]
    new = people(1, "ab")
    study = write(tmp_path / "new", new[new.columns[::-1]], ["edu", "scanner", "age"])
    assert roc_auc_score(new.dx, decisions(tmp_path / "results", study)) > 0.9


def test_a_name_with_an_id_in_it_stays_at_the_site(tmp_path):
    table = people(0).rename(columns={"eTIV": "like_p0x7"})
    found = run_study(write(tmp_path / "old", table), tmp_path / "results")
    assert found["cohort"]["feature_names"] is None and "p0x7" not in json.dumps(found)
    assert not SiteModel.load(next(tmp_path.rglob("mean-*.npz"))).transform.feature_names


def test_a_model_without_names_takes_its_covariates_order_from_its_results(tmp_path):
    out, table = tmp_path / "results", people(0, "a").drop(columns="scanner")
    run_study(study := write(tmp_path / "old", table, ["age", "edu"]), out)
    expected = decisions(out / "restricted" / "results.json", study)
    model = SiteModel.load(path := next(out.rglob("weights-*.npz")))
    replace(model, transform=replace(model.transform, coding=None)).write(path)
    swapped = write(tmp_path / "new", table, ["edu", "age"])
    np.testing.assert_array_equal(decisions(out, swapped), expected)


def test_a_model_of_format_2_predicts_as_it_did(tmp_path):
    """The file is from release 0.2, which took `a` from both tables and matched covariates by position."""
    table = pd.DataFrame(
        {"id": ["x", "y"], "site": "a", "years": [20, 40], "a": [0.5, -1.0], "b": [2.0, 1.0]}
    )
    table[["id", "a", "b"]].to_csv(tmp_path / "one.csv", index=False)
    table[["id", "a"]].to_csv(tmp_path / "two.csv", index=False)
    study = write(tmp_path / "new", table, ["years"], {"files": ["one.csv", "two.csv"]})
    found = decisions(Path(__file__).with_name("weights-format-2.npz"), study)
    np.testing.assert_allclose(found, [-2.001451, -3.140635], rtol=1e-5)
