"""Blocks in study files, through the commands."""

import csv
import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from federated import InputError, MultisiteSVCCV, load_study, run_study
from federated.cli import main
from federated.results.sharing import shareable
from federated.study.planning import read_study
from federated.study.prediction import adapt_study, predict_study
from tests.analyses.blocks.studies import (
    COLUMNS,
    DIAGNOSIS,
    MODEL,
    QUICK,
    VOLUMES,
    ids_in,
    lay_out,
    study,
    subjects,
    write_table,
)
from tests.consortium.deployment import edit

DATA = subjects(count=120)
GP = '[model]\nclassifier = "gp"\n[validation]\nfolds = 3\n'


@pytest.fixture(scope="module")
def laid_out(tmp_path_factory):
    return lay_out(tmp_path_factory.mktemp("blocks"), DATA)


@pytest.fixture
def folder(laid_out, tmp_path, monkeypatch):
    monkeypatch.setattr("federated.study.running.draw_safely", lambda *_: None)
    monkeypatch.chdir(shutil.copytree(laid_out, tmp_path / "study"))
    return Path.cwd()


def decisions(model, path):
    return {row.id: row.decision for row in predict_study(model, path).rows}


def test_a_study_file_gives_the_estimators_model_however_a_table_is_ordered(folder):
    path, ids = study(folder), ids_in(folder)
    results = run_study(path)
    model = MultisiteSVCCV(coupling="shared", blocks=COLUMNS, **QUICK).fit(DATA.X, DATA.y, sites=DATA.sites)
    loaded = load_study(path)
    again = MultisiteSVCCV(coupling="shared", blocks=loaded.blocks, **QUICK)
    assert again.fit(loaded.features, loaded.outcome, loaded.sites).auc_ == pytest.approx(model.auc_)
    assert loaded.names[loaded.blocks["volumes"]["columns"]][0] == "volumes: volumes_0"
    assert {block["name"]: block["weight"] for block in results["blocks"]} == model.block_weights_
    expected = dict(zip(ids, model.decision_function(DATA.X, DATA.sites), strict=True))
    assert decisions("results", path) == pytest.approx(expected, abs=1e-3)
    names = [f"volumes_{column}" for column in range(8)]
    write_table(folder / "volumes.csv", ids[::-1], DATA.X[::-1, VOLUMES][:, ::-1], names[::-1])
    more = study(folder, name="new.toml", extra='kind = "features"\nfiles = "absent.csv"')
    assert decisions("results", more) == pytest.approx(expected, abs=1e-3)
    write_table(folder / "volumes.csv", ids, DATA.X[:, VOLUMES] * 1000, names)
    with pytest.raises(InputError, match=r"In block volumes: .* other units"):
        predict_study("results", path)
    with pytest.raises(InputError, match=r"Add \[blocks.noise\]"):
        predict_study("results", study(folder, noise=None))


def test_whoever_lacks_a_block_is_left_out_and_counted(folder, capsys):
    ids, values = ids_in(folder), DATA.X[:, VOLUMES].copy()
    for each in ids[:3]:
        (folder / "matrices" / f"{each}.npy").unlink()
    values[9, 2] = np.nan
    write_table(folder / "volumes.csv", ids[2:-1], values[2:-1])
    reasons = {
        "lacks block edges": 3,
        "lacks block volumes": 1,
        "missing features in block volumes": 1,
    }
    path = study(folder)
    assert main(["check", str(path), "--out", "checked"]) == 0
    shown = capsys.readouterr().out
    assert "Block volumes has 8 features" in shown and "115 subjects with 83" in shown and "runs" not in shown
    with Path("checked/cohort.csv").open(encoding="utf-8-sig") as file:
        assert sorted(row["reason"] for row in csv.DictReader(file) if row["status"] == "out") == sorted(
            reason for reason, count in reasons.items() for _ in range(count)
        )
    results = run_study(path)
    assert (results["cohort"]["subjects"], results["cohort"]["excluded"]) == (115, 5)
    flow = {each["rule"]: each["rows"] for each in results["participants"]["exclusions"]}
    assert flow["block edges is missing"] == 3 and flow["in block volumes, a feature is missing"] == 1
    assert predict_study("results", path).excluded == reasons


def test_learnt_steps_are_saved_for_each_block_and_a_new_site_adapts(folder):
    steps = {
        "edges": 'tangent = true\npenalty = "graphnet"',
        "volumes": "remove_covariates = true\ncombat = true",
    }
    data = 'covariates = "years"\nheld_out = { part = [0, 1] }\ndrop = { site = "site3" }'
    results = run_study(
        path := study(folder, data=data, **steps, noise=None, age='kind = "features"\ncolumns = "years"')
    )
    assert [block["model"]["features"] for block in results["blocks"]] == [
        [],
        ["tangent"],
        ["remove_covariates", "combat", "rescale"],
    ]
    assert results["estimate"]["lead"]["value"] > 0 and results["held_out"]["intervals"]["lead"]
    truth, found = dict(zip(ids_in(folder), DATA.y, strict=True)), decisions("results", path)
    held_out = [each for row, each in enumerate(ids_in(folder)) if row % 5 < 2 and each in found]
    assert sum((found[each] > 0) == truth[each] for each in held_out) == results["held_out"]["correct"]
    edit(path, "drop", "keep")
    adapted = adapt_study("results", path, "adapted.npz", pull=1.0)
    assert not adapted.transform.estimates_site
    before, after = (
        np.array([(d > 0) == truth[i] for i, d in decisions(m, path).items()])
        for m in ("results", "adapted.npz")
    )
    assert after.mean() >= max(before.mean(), 0.7) and decisions("results", path) != decisions(
        "adapted.npz", path
    )


def test_a_number(folder):
    edit(path := study(folder, noise=None), DIAGNOSIS, 'target = "score"')
    results = run_study(path)
    assert results["blocks"][1]["weight"] > 0.5
    predicted = {row.id: row.prediction for row in predict_study("results", path).rows}
    errors = DATA.score - [predicted[each] for each in ids_in(folder)]
    assert 4 < np.abs(errors).mean() < results["estimate"]["mean_error"]["value"] < 14


def test_the_report_tells_of_each_block_and_shares_no_feature(folder, capsys):
    assert main(["fit", str(study(folder, MODEL + "[privacy]\nsite_figures = false", noise=None))]) == 0
    assert "Block volumes has" in capsys.readouterr().out
    assert main(["report", "results"]) == 0
    shared, whole = (
        json.loads(Path(name).read_text())
        for name in ("results/results.json", "results/restricted/results.json")
    )
    page, full = (
        Path(name).read_text() for name in ("results/report.html", "results/restricted/report.html")
    )
    for ours, theirs in zip(shared["blocks"], whole["blocks"], strict=True):
        assert theirs["model"]["selected"] and ours["model"]["selected"] is ours["model"]["signs"] is None
        assert ours["search"]["cells"] != theirs["search"]["cells"] and ours["alone"] != theirs["alone"]
        assert f"{ours['adds']['value']:+.3f}" in page
    assert "volumes_3" in full and "volumes_3" not in page and shareable(shared) == shared
    assert Path("results/restricted/export/block-edges-edges.csv").is_file()
    assert Path("results/export/block-volumes-search.svg").is_file()


def test_a_comparison_gives_each_model_all_blocks(folder):
    path = study(
        folder,
        MODEL.replace("shared", "multitask").replace("mu = 4.0", ""),
        edges='penalty = "graphnet"',
        noise=None,
    )
    assert main(["compare", str(path), "--models", "pooled-fused_lasso,gp"]) == 0
    linear, gp = (e["results"] for e in json.loads(Path("comparison/comparison.json").read_text())["models"])
    assert [block["model"]["penalty"] for block in linear["blocks"]] == ["fused_lasso", "elastic_net"]
    assert "length_scale[volumes]" in gp["model"]["hyperparameters"]
    assert "What it adds" in Path("comparison/report.html").read_text()


def test_a_gaussian_process_takes_blocks_in_any_unit_as_its_modalities(folder):
    path, found = study(folder, GP, 'covariates = "years"', noise=None, volumes="standardize = true"), []
    noise = study(folder, GP, name="noise.toml")
    results = run_study(path)
    assert results["estimate"]["within_site_auc"]["value"] > 0.6 and results["confounds"]["estimate"]
    for gain in (1, 1000):
        write_table(folder / "noise.csv", ids_in(folder), gain * (DATA.X[:, COLUMNS["noise"]] + gain / 100))
        run_study(noise)
        found.append(decisions("results", noise))
    assert found[0] == pytest.approx(found[1], abs=0.01) and np.std(list(found[0].values())) > 0.1


def test_the_mlsp_files_run_from_a_study_file(shared, folder):
    text = (Path(__file__).parents[3] / "sites" / "mlsp2014.toml").read_text()
    (folder / "mlsp.toml").write_text(text.replace("../../shared/data", shared.as_posix()))
    results = run_study("mlsp.toml", engine="local")
    assert [block["cohort"]["features"] for block in results["blocks"]] == [378, 32]
    assert results["estimate"]["within_site_auc"]["value"] > 0.7


def test_an_interrupted_study_goes_on_from_each_blocks_fits(folder):
    def interrupt(stage, done, total):
        if stage == "Fitting the final model" and done:
            raise KeyboardInterrupt

    path = study(folder, data='covariates = "years"\nheld_out = { part = 0 }')
    expected = run_study(path, "straight")
    with pytest.raises(KeyboardInterrupt):
        run_study(path, progress=interrupt)
    found = run_study(path)
    assert found["resumed"]["fits_reused"] == 3 * (6 + 1) + 3 + 1
    assert all(found[part] == expected[part] for part in ("blocks", "estimate", "held_out", "confounds"))
    assert not list(Path("results").glob("sites/*/checkpoints/*"))


def test_on_ray_with_masks(folder, running_ray):
    path = study(folder, MODEL + "[privacy]\nmasked = true", noise=None)
    on_ray, local = (run_study(path, engine, engine=engine) for engine in ("ray", "local"))
    assert on_ray["blocks"] == local["blocks"] and decisions("ray", path) == decisions("local", path)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"data": 'kind = "features"'}, r"each has its own kind. Move that under \[blocks.NAME\]"),
        ({"rest": "[features]\ntangent = true"}, "each has its own tangent"),
        ({"edges": 'group = "family"'}, r"blocks.edges: 'group' is the same for all blocks"),
        ({"edges": "tangnet = true"}, "Did you mean 'tangent'"),
        ({"more": 'files = "noise.csv"'}, r"under \[blocks.more\], kind: this setting is required"),
        ({"more": 'kind = "features"'}, "give files, or else columns"),
        ({"noise": "log = true"}, r"under \[blocks.noise\], log has no effect"),
        ({"noise": "logarithm = true"}, "In block noise: The logarithm is taken of correlations"),
        ({"noise": 'penalty = "graphnet"'}, "In block noise: The graphnet penalty needs"),
        ({"Noise": ""}, "differ only in their capitals"),
        ({f"b{i}": "" for i in range(14)}, "at most 16"),
        ({"rest": "[validation]\nfolds = 2"}, "at least 3 folds"),
        ({"rest": GP + "[gp]\nmodalities = [45, 38]"}, "the blocks are the modalities"),
        ({"rest": GP, "noise": "lam = 1"}, r"lam under \[blocks.noise\] has no effect"),
        ({"rest": '[model]\nclassifier = "private"'}, "Only the linear model and the Gaussian process"),
    ],
)
def test_refusals(laid_out, changes, message):
    with pytest.raises(InputError, match=message):
        read_study(study(laid_out, name="wrong.toml", **changes))
