import copy
import csv
import io
import json
import re

import pytest
from scipy.stats import binomtest

from federated import InputError
from federated.report.comparison.export import as_csv, as_latex
from federated.report.comparison.table import abridged, notes, rows, sections
from federated.results.comparison import read

HOSTILE = '=1+1, "x"\n\\input{a} & 5% $_#~^ <b>'


@pytest.fixture
def comparison(whole):
    return copy.deepcopy(whole.comparison)


def records(text):
    return {record["model"]: record for record in csv.DictReader(io.StringIO(text))}


def test_the_csv_holds_the_corrected_estimates_to_every_digit(whole):
    table = records((whole.out / "restricted" / "comparison.csv").read_text(encoding="utf-8-sig"))
    for entry in whole.comparison["models"]:
        record, found = table[entry["name"]], entry["results"]
        auc = [float(record[f"cv_within_site_auc{end}"]) for end in ("", "_low", "_high")]
        assert auc == list(found["estimate"]["within_site_auc"].values())
        assert float(record["test_accuracy"]) == found["held_out"]["accuracy"]
        assert record["lam"] == str(found["model"].get("lam", ""))
    assert table["gp"]["sparsity"] == table["gp"]["cv_stability"] == ""


def test_the_site_majority_is_counted_from_the_subject_table(whole):
    with whole.study.with_name("subjects.csv").open(newline="") as file:
        subjects = [(row["site"], row["set"], row["diagnosis"]) for row in csv.DictReader(file)]
    right = [
        diagnosis == max(("control", "case"), key=lambda each: subjects.count((site, "train", each)))
        for site, part, diagnosis in subjects
        if part == "test"
    ]
    scores = rows(whole.comparison)[-1].held_out
    assert scores.second["value"] == sum(right) / len(right) and scores.headline["value"] == 0.5
    assert scores.binomial_p == pytest.approx(binomtest(sum(right), len(right), alternative="greater").pvalue)


def test_only_held_out_subjects_get_a_binomial_p(comparison):
    assert [section.headings[4:] for section in sections(comparison)] == [["Stab."], ["PVAL", "SP%"]]
    assert all(row.cross_validation.binomial_p is None for row in rows(comparison))
    for entry in comparison["models"]:
        entry["results"]["held_out"] = None
    assert [section.headings[4:] for section in sections(comparison)] == [["Stab.", "SP%"]]
    assert "PVAL" not in as_latex(comparison)


def test_the_best_is_by_cross_validation_and_is_called_a_choice(comparison):
    for place, entry in enumerate(comparison["models"]):
        entry["results"]["estimate"]["within_site_auc"] = {
            "value": 0.6 - place / 100,
            "low": 0.555,
            "high": 0.7,
        }
        entry["results"]["held_out"]["intervals"]["within_site_auc"]["value"] = place / 20
    verdict, caveat, *_ = notes(comparison)
    assert verdict.startswith("pooled-elastic_net has the highest")
    assert ": better than chance" in verdict and "best of 14 models is itself a choice" in caveat
    assert "4 of the other 13" in caveat
    comparison["models"][0]["results"]["estimate"]["within_site_auc"]["low"] = 0.5
    assert "not clearly better than chance" in notes(comparison)[0]
    del comparison["models"][1:]
    assert "itself a choice" not in " ".join(notes(comparison))


def test_a_winner_on_the_edge_of_its_grid_is_named(comparison):
    for entry in comparison["models"]:
        entry["results"]["search"]["on_edge"] = {"lam": "least"} if entry["name"] == "pooled-graphnet" else {}
    assert any(note.endswith("may do better: pooled-graphnet.") for note in notes(comparison))


def test_names_stay_text(comparison):
    comparison["models"][0] |= {"results": None, "reason": HOSTILE}
    assert records(as_csv(comparison))["pooled-elastic_net"]["not_run_because"] == f"'{HOSTILE}"
    latex = as_latex(comparison)
    (note,) = [line for line in latex.splitlines() if line.startswith("Not run")]
    label = r"Not run: EN ($\ell_1$): "
    bare = re.sub(r"\\text[a-z]+\{\}|\\[#$%&_{}]|\\par$", "", note.removeprefix(label))
    assert "input" in bare and not set(bare) & set("\\#$%&_{}~^<>")
    assert latex.isascii() and r"EN ($\ell_1$) & \multicolumn{5}{l}{not run}" in latex
    assert {line.count(" & ") for line in latex.splitlines() if line.startswith("TV")} == {5, 6}


@pytest.mark.parametrize(
    ("value", "text"), [(0.6449, ".645"), (-0.02, "-.020"), (-1e-5, ".000"), (0.9996, "1.000"), (None, "-")]
)
def test_numbers_are_written_as_in_the_paper(value, text):
    assert abridged(value) == text


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format": 3, "models": None}, "newer release"),
        ({"models": []}, "damaged"),
        ({"models": [{"name": "../x", "results": {"a": 1}}]}, "damaged"),
        ({"models": 3}, "damaged"),
    ],
)
def test_a_file_that_cannot_be_used_is_refused(comparison, tmp_path, change, message):
    (tmp_path / "comparison.json").write_text(json.dumps(comparison | change))
    with pytest.raises(InputError, match=f"comparison.json.*{message}"):
        read(tmp_path)
