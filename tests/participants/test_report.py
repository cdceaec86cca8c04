"""Table 1, the flow of participants and the scores, against pandas and scikit-learn on the pooled rows."""

import json
import stat

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import brier_score_loss, precision_score, recall_score, roc_auc_score

from federated import InputError, MultisiteSVCCV, predict_study, run_study, write_report
from federated.cli import main
from federated.report.participants import flow, table_one
from federated.results.sharing import shareable
from tests.participants.studies import MODEL, predictions, subjects, write
from tests.report.pages import Page

NAMES = '\n[report]\ncase = "autism"\ncontrol = "<b>typical"\n[privacy]\nmasked = true'


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    folder, table = tmp_path_factory.mktemp("participants"), subjects(north=200, south=150, east=150, far=30)
    table.loc[table.site == "far", "motion"] = 2
    table.loc[:13, "age"] = np.nan
    table.loc[20:21, "dx"] = ""
    data = 'held_out = { set = "test" }\ndrop = { id = ["person30", "person31"] }'
    results = run_study(write(folder, table, data, MODEL + NAMES), folder / "out")
    kept = (table.motion <= 0.8) & (table.dx != "") & ~table.id.isin(["person30", "person31"])
    return folder / "out", results, table, table[kept]


def test_table_1_is_that_of_the_pooled_rows_and_of_each_site(study):
    _, results, _, kept = study
    rows = {(row["name"], row["level"]): row for row in results["participants"]["table"]}
    assert set(rows) == {("age", None), ("sex", "female")} | {
        ("scanner", s) for s in ("siemens", "ge", "philips")
    }
    train = kept[kept.set == "train"]
    for own, pick in (
        (train, lambda row: row["training"]),
        (kept[kept.set == "test"], lambda row: row["held_out"]),
        (train[train.site == "south"], lambda row: row["sites"]["south"]),
    ):
        ages = own.groupby("dx").age.agg(["count", "mean", "std"]).to_numpy()
        np.testing.assert_allclose(
            [[c["n"], c["mean"], c["sd"]] for c in pick(rows["age", None])], ages, 1e-6
        )
        for name, level, value in (("sex", "female", "F"), ("scanner", "ge", "GE")):
            counts = [cell["count"] for cell in pick(rows[name, level])]
            assert counts == (own[name] == value).groupby(own.dx).sum().tolist()
    ages = train.groupby("dx").age
    expected = [f"{-ages.mean().diff().iloc[1] / ages.var().mean() ** 0.5:.2f}", str(train.age.isna().sum())]
    assert table_one(results).rows[1][-2:] == expected


def test_the_flow_adds_up_to_the_table_by_diagnosis(study):
    _, results, table, kept = study

    def counts(rows):
        return [str(each) for each in (len(rows), *((rows.dx == dx).sum() for dx in ("ASD", "TD", "")))]

    found = {name: cells for name, *cells in flow(results).rows}
    assert found["Rows of the subject tables"] == counts(table)
    assert found["Left out: the whole site is out of the study, or is not known"] == counts(
        table[table.site == "far"]
    )
    assert found["Left out: motion is above 0.8 or missing"] == counts(
        table.query("site != 'far' and motion > 0.8")
    )
    assert found["Held out"] == counts(kept[kept.set == "test"])
    first, *others = (int(row[1]) for row in flow(shareable(results)).rows)
    assert first == sum(others) == len(table)


@pytest.mark.parametrize("part", ["cross_validation", "held_out"])
def test_the_scores_are_scikit_learns_on_the_sites_predictions(study, part):
    out, results, table, _ = study
    rows, found = predictions(out, table).query("scored_in == @part"), results["performance"][part]
    is_case, called = rows.dx == "ASD", rows.corrected_prediction == "case"
    expected = [
        score(is_case, called, pos_label=c) for score in (recall_score, precision_score) for c in (1, 0)
    ]
    assert [rate["value"] for rate in found["rates"].values()] == pytest.approx(expected)
    assert all(rate["low"] < rate["value"] < rate["high"] for rate in found["rates"].values())
    assert ((rows.prediction == "case") == is_case).mean() == pytest.approx(results[part]["accuracy"])
    assert found["calibration"]["brier"]["value"] == pytest.approx(
        brier_score_loss(is_case, rows.probability)
    )
    lowest = rows.sort_values("probability").probability.expanding().mean().round(2)
    assert found["calibration"]["curve"][0][0] in set(lowest[19:])
    women = rows[rows.sex == "F"]
    (group,) = (each for each in found["subgroups"] if each["name"] == "Female")
    assert (group["subjects"], group["cases"]) == (len(women), (women.dx == "ASD").sum())
    assert group["sensitivity"]["value"] == pytest.approx(
        recall_score(is_case[women.index], called[women.index])
    )
    if part == "held_out":  # where one fit ranks a site's subjects, as its probabilities do
        aucs, sizes = zip(
            *((roc_auc_score(g.dx == "ASD", g.decision), len(g)) for _, g in women.groupby("site")),
            strict=True,
        )
        assert group["score"]["value"] == pytest.approx(np.average(aucs, weights=sizes))
    else:
        (group,) = (each for each in found["subgroups"] if each["name"] == "Age 12 to 17")
        assert group["subjects"] == rows.age.between(12, 17.99).sum()


def test_the_page_has_the_names_and_rules_and_no_id(study):
    out, results, *_ = study
    text = Page(out / "report.html").text
    assert "Predicting autism from 20 features at 3 sites" in text and "<b>typical" in text
    assert "left out if motion is above 0.8 or missing; if id is among those listed" in text
    assert "Does it add to the covariates?" in text
    assert results["performance"]["cross_validation"]["with_covariates"]["gain"]["low"] > 0
    assert "person3" not in (out / "restricted/results.json").read_text()
    assert {stat.S_IMODE(path.stat().st_mode) for path in out.glob("sites/*/predictions-*")} == {0o600}


def test_predict_scores_those_who_have_a_diagnosis_and_did_not_train(study, tmp_path, capsys):
    out, *_, kept = study
    fresh = subjects(1, north=40, west=60).assign(id=lambda rows: "new" + rows.id, motion=0)
    fresh.loc[:4, "dx"] = ""
    path = write(tmp_path, pd.concat([fresh, kept[kept.set == "train"].head(9)]))
    found = predict_study(out, path)
    rows = pd.DataFrame(found.rows).merge(fresh[fresh.dx != ""][["id", "dx"]])
    aucs = [roc_auc_score(own.dx == "ASD", own.decision) * len(own) for _, own in rows.groupby("site")]
    assert found.scores["held_out"]["subjects"] == 95
    assert found.scores["held_out"]["within_site_auc"] == pytest.approx(sum(aucs) / 95)
    assert main(["predict", str(out), str(path), "--out", str(tmp_path / "p.csv")]) == 0
    assert (
        f"Brier score {brier_score_loss(rows.dx == 'ASD', rows.probability):.3f}" in capsys.readouterr().out
    )
    assert predict_study(out, write(tmp_path, fresh.assign(dx=""))).scores is None


@pytest.mark.parametrize("outcome", ['label = "dx"\ncase = "ASD"\ncontrol = "TD"', 'target = "score"'])
def test_whole_sites_are_held_out_and_change_no_fit(tmp_path, outcome):
    table = subjects(north=70, south=70, east=80, west=60).assign(
        score=lambda t: 50 + 9 * t.f0 + 9 * t.motion
    )
    model = 'coupling = "shared"\nlam = 0\ngamma = 0.1\nmu = 1\n[validation]\nfolds = 2'
    path = write(tmp_path, table, 'held_out = { site = ["east", "west"] }', model, outcome)
    assert main(["check", str(path)]) == 0
    results = run_study(path, tmp_path / "out")
    apart = results["held_out_sites"]
    assert int(flow(results).rows[0][1]) == len(table)
    assert "At the held-out sites, the within-site" in Page(tmp_path / "out/report.html").text
    kept = predictions(tmp_path / "out", table).query("scored_in == 'held_out'")
    assert set(kept.site) == {"east", "west"} and len(kept) == apart["held_out"]["subjects"]
    alone = run_study(
        write(tmp_path, table[table.site.isin(["north", "south"])], "", model, outcome), tmp_path / "b"
    )
    assert alone["model"]["objective"] == results["model"]["objective"]
    scores = predict_study(
        tmp_path / "b", write(tmp_path, table[table.site.isin(kept.site)], "", model, outcome)
    ).scores
    assert scores["held_out"]["intervals"] == apart["held_out"]["intervals"]
    if "target" in outcome:
        assert apart["held_out"]["mean_error"] == pytest.approx((kept.prediction - kept.score).abs().mean())
        folds = predictions(tmp_path / "out", table).query("scored_in != 'held_out'")
        assert results["cross_validation"]["mean_error"] == pytest.approx(
            (folds.prediction - folds.score).abs().mean()
        )
    assert main(["check", str(write(tmp_path, table, 'held_out = { site = "east" }', "", outcome))]) != 0
    with pytest.raises(InputError, match=r"east.* no mean model"):
        run_study(write(tmp_path, table, 'held_out = { site = "east" }', "", outcome), tmp_path / "c")


def test_an_estimators_results_are_written_as_a_report(tmp_path):
    table = subjects(north=60, south=60, east=60, tiny=9)
    search = MultisiteSVCCV(lam=[0.01, 0.1], gamma=0.1, cv=2)
    search.fit(
        table.filter(regex=r"f\d"), table.dx == "ASD", sites=table.site, covariates=table[["age", "sex"]]
    )
    page, *others = write_report(search.results_, tmp_path / "new")
    assert "sex = female, n (%)" in Page(page).text and "Female" in Page(page).text
    assert tmp_path / "new/export/table1.csv" in others
    assert "withheld" in json.loads(page.with_name("results.json").read_text())["sites"][-1]["cohort"]
    with pytest.raises(InputError, match="`out`"):
        write_report(search.results_)


def test_the_rates_are_corrected_for_choosing_and_noise_adds_nothing():
    gains, optimism = [], []
    for seed in range(6):
        table, rng = subjects(seed, a=60, b=60), np.random.default_rng(seed)
        search = MultisiteSVCCV(lam=2.0 ** np.arange(-7, -2), gamma=[0.01, 1], cv=2, criterion="accuracy")
        search.fit(rng.normal(size=(120, 30)), table.dx, sites=table.site, covariates=table[["age"]])
        found, chosen = (
            search.results_["performance"]["cross_validation"],
            search.results_["cross_validation"],
        )
        optimism.append(
            sum(chosen[key] - found["rates"][key]["value"] for key in ("sensitivity", "specificity"))
        )
        gains.append(found["with_covariates"]["gain"]["low"])
    assert np.mean(optimism) > 0.02
    assert max(gains) <= 0


def test_a_covariate_that_the_sites_code_differently_is_left_out_and_not_mixed(tmp_path, caplog):
    table = subjects(north=90, south=90, east=90)
    table["sex"] = (table.sex == "F").astype(int) + (table.site == "east")
    results = run_study(write(tmp_path, table), tmp_path / "out")
    assert {row["name"] for row in results["participants"]["table"]} == {"age", "scanner"}
    names = [each["name"] for each in results["performance"]["cross_validation"]["subgroups"]]
    assert names and all(name.startswith("Age") for name in names)
    assert "The covariate 'sex' is written" in caplog.text
    assert "leave out sex, which is written" in (tmp_path / "out" / "report.html").read_text("utf-8")
