"""What the shareable files leave out."""

import json
import re
import shutil
import stat
from copy import deepcopy
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest

from federated import InputError, run_study, write_report
from federated.cli import main
from federated.report import figures
from federated.report.folder import draw_safely
from federated.results.sharing import BY_POLICY, shareable
from tests.report.pages import Page
from tests.report.studies import write_table_study

EARLIER = Path(__file__).with_name("results-0.2.0.json")
PER_EDGE = ("selected", "fold_counts", "largest", "signs")


def shown(results, part):
    return [site[part] for site in results["sites"] if "withheld" not in site[part]]


def test_other_edges_and_signs_in_the_same_networks_give_the_same_shareable_results(results_of):
    results, rng = results_of("sparse"), np.random.default_rng(0)
    a, b = (end % 4 for end in np.tril_indices(16, -1))
    pair, moved = 4 * np.maximum(a, b) + np.minimum(a, b), np.arange(120)
    for each in np.unique(pair):
        moved[pair == each] = rng.permutation(moved[pair == each])
    other, model = deepcopy(results), results["model"]
    other["model"] |= {
        "selected": sorted(moved[model["selected"]].tolist()),
        "largest": moved[model["largest"]].tolist(),
        "signs": rng.choice([-1, 1], len(model["largest"])).tolist(),
        "fold_counts": model["fold_counts"][::-1],
    }
    other["selection_frequency"]["counts"].reverse()
    assert other["model"]["selected"] != model["selected"]
    assert shareable(other) == shareable(results)
    counts = np.array(shareable(results)["model"]["by_network"]["selected"], dtype=float)
    assert np.isnan(counts.diagonal()).all()  # a network of four regions has only six edges
    between = np.bincount(pair[model["selected"]], minlength=16).reshape(4, 4)[np.tril_indices(4, -1)]
    assert sorted(counts[np.tril_indices(4, -1)]) == sorted(between)


@pytest.mark.parametrize("study", ["everything", "comparison"])
def test_all_outside_the_private_folders_is_shareable_and_is_enough_for_the_page(folder_of, tmp_path, study):
    folder = folder_of(study)
    assert stat.S_IMODE((folder / "restricted").stat().st_mode) == 0o700
    assert {stat.S_IMODE(path.stat().st_mode) for path in folder.glob("restricted/*")} == {0o600}
    for path in folder.glob("*.json"):
        lists = re.findall(rf'"({"|".join(PER_EDGE)}|counts)": \[\d|(settings_digest)', path.read_text())
        assert json.loads(path.read_text())["restricted"] is False and not lists
        shutil.copy(path, tmp_path)
    page, *exports = write_report(tmp_path)
    assert page.read_bytes() == (folder / "report.html").read_bytes()
    assert {path.suffix for path in exports if path.stem not in ("networks", "flow", "table1")} == {
        ".svg",
        ".png",
    }
    assert not {"support", "brain"} & set(Page(page).figures)


def test_the_restricted_folder_can_stand_for_its_study(folder_of, tmp_path):
    shutil.copytree(folder_of("unscored"), tmp_path, dirs_exist_ok=True)
    pages = [path for path in write_report(tmp_path / "restricted") if path.suffix == ".html"]
    assert pages == [tmp_path / "report.html", tmp_path / "restricted/report.html"]


def test_the_plots_of_edges_need_the_restricted_results_or_weights(results_of):
    shared = shareable(results_of("sparse"))
    with pytest.raises(InputError, match="restricted/"):
        figures.plot_brain(shared)
    weights = np.eye(120)[7] - np.eye(120)[9]
    assert figures.plot_support(shared, weights).axes[0].get_title("left") == "2 of 120 edges selected"


def test_results_of_format_1_open_whole_and_their_page_does_not_leak(tmp_path, caplog):
    shutil.copy(EARLIER, tmp_path / "results.json")
    earlier = json.loads(EARLIER.read_text())
    write_report(tmp_path)
    assert (tmp_path / "results.json").read_bytes() == EARLIER.read_bytes()
    assert "not safe to share" in caplog.text
    whole, shared = (Page(tmp_path / name) for name in ("restricted/report.html", "report.html"))
    edges = [row for row in whole.rows if row[0].isdecimal()]
    assert [int(row[0]) for row in edges] == earlier["model"]["largest"]
    assert ["case" in row for row in edges] == [sign > 0 for sign in earlier["model"]["signs"]]
    assert ["site1", "20", "3", "17"] in whole.rows
    assert "Stability" not in whole.text and "Folds, of" not in whole.text
    assert not [row for row in shared.rows if row[0].isdecimal() or row[:2] == ["site1", "20"]]
    assert json.loads((tmp_path / "export/results.json").read_text())["model"]["signs"] is None


def test_a_fit_moves_earlier_results_of_format_1_to_the_restricted_folder(folder_of, tmp_path):
    shutil.copy(EARLIER, tmp_path / "results.json")
    run_study(folder_of("unscored").with_suffix(".toml"), tmp_path)
    (kept,) = tmp_path.glob("results-*.json")
    assert (tmp_path / "restricted" / kept.name).read_bytes() == EARLIER.read_bytes()
    assert [json.loads(kept.read_text())["model"][key] for key in PER_EDGE] == [None] * 4


@pytest.mark.parametrize("few", [3, 0])
def test_a_small_class_does_not_follow_by_subtraction(tmp_path, capsys, few):
    study = write_table_study(tmp_path, north=(41, few), south=(47, 22), east=(62, 31), west=(58, 24))
    assert main(["fit", str(study), "--out", str(tmp_path)]) == 0
    said = capsys.readouterr().out
    printed = re.findall(r"^(north|south|east|west|All sites) +(\S+) +(\S+)", said, re.MULTILINE)
    assert printed == [("east", "62", "31"), ("west", "58", "24"), ("All sites", "~210", "~80")]
    assert f"The full report, with single features, is {tmp_path}/restricted/report.html" in said
    shared = json.loads((tmp_path / "results.json").read_text())
    north, south = ({**site, "name": ""} for site in shared["sites"] if site["name"] in ("north", "south"))
    assert north == south
    assert shared["cohort"]["one_class_sites"] is shared["cross_validation"]["subjects_in_auc"] is None
    assert shared["model"]["sparsity"] == 1 and "sent" not in shared
    assert ["north", "41", str(few), str(41 - few)] in Page(tmp_path / "restricted/report.html").rows


def test_sites_are_withheld_until_their_sum_is_safe_and_no_further(results_of):
    results, rng = results_of("gp") | {"held_out": None, "confounds": None}, np.random.default_rng(0)
    del results["participants"], results["performance"]
    for _ in range(150):
        counts = rng.integers(0, 30, (rng.integers(1, 7), 2)) + np.array([0, 1])
        tallies = [{"subjects": int(a + b), "cases": int(a)} for a, b in [counts.sum(axis=0), *counts]]
        for part in ("cohort", "cross_validation"):
            results[part] |= tallies[0]
        results["cross_validation"]["sites_scored"] = len(counts)
        results["sites"] = [
            {"name": str(k), "cohort": own, "cross_validation": own} for k, own in enumerate(tallies[1:])
        ]
        shared, is_small = shareable(results), counts.min(axis=1) < 5
        is_hidden = np.array(["withheld" in site["cohort"] for site in shared["sites"]])
        assert shown(shared, "cohort") == shown(shared, "cross_validation")
        assert is_hidden[is_small].all() and is_hidden.any() == is_small.any() == bool(shared["rounded"])
        if is_small.any():
            assert is_hidden.all() or (is_hidden.sum() > 1 and counts[is_hidden].sum(axis=0).min() >= 5)
            assert is_hidden.sum() <= is_small.sum() + 1
            assert (
                shared["cohort"]["cases"] % 10 == 0
                and abs(shared["cohort"]["cases"] - counts[:, 0].sum()) <= 5
            )


def possible_counts(results, key, shares):
    """The totals near the published one that these shares could be of, allowing for their rounding."""
    exact = [Fraction(share).limit_denominator(10_000) for share in shares]
    steps = (Fraction(1, n) for n in (10, 20, 50, 100, 200, 500, 1000))
    slack = next((step / 2 for step in steps if all(share % step == 0 for share in exact)), 0)
    near = results["cross_validation"][key]
    return [
        n
        for n in range(near - 5, near + 5)
        if all(abs(Fraction(round(s * n), n) - s) <= slack for s in exact)
    ]


def test_the_counts_of_a_site_that_left_do_not_follow_from_two_results(tmp_path):
    sites = {"north": (53, 19), "south": (47, 22), "east": (63, 32), "gone": (34, 11)}
    model = "lam = [0.01, 0.03, 0.1]\ngamma = [0.01, 1]\n[privacy]\nsite_figures = false"
    for subjects, cases in (197, 84), (163, 73):
        whole = run_study(write_table_study(tmp_path, model, **sites), tmp_path)
        shared = json.loads((tmp_path / "results.json").read_text())
        assert [site["cohort"] for site in shared["sites"]] == [{"withheld": BY_POLICY}] * len(sites)
        assert not re.search(rf'(?<!rounds)": ({subjects}|{cases}),\n', json.dumps(shared, indent=0))
        for results, n_possible in (whole, 1), (shared, 10):
            accuracies = [cell["accuracy"] for cell in results["search"]["cells"]]
            for key, shares, truth in (
                ("subjects", accuracies, subjects),
                ("cases", [results["cross_validation"]["sensitivity"]], cases),
            ):
                possible = possible_counts(results, key, shares)
                assert truth in possible and len(possible) == n_possible
        assert shared["cross_validation"]["accuracy"] == pytest.approx(
            whole["cross_validation"]["accuracy"], abs=0.005
        )
        sites.pop("gone", None)


def test_no_score_of_a_withheld_study_keeps_more_than_three_decimals(results_of):
    """Whatever fields a study has, of which any could give a denominator away."""
    results = results_of("everything")
    results["sites"] = [site | {"cohort": {"withheld": BY_POLICY}} for site in results["sites"]]
    shared = shareable(results)
    scores = {
        key: value for key, value in shared.items() if key not in ("model", "search", "permutation_test")
    }
    cells = [[cell["accuracy"], cell["within_site_auc"]] for cell in shared["search"]["cells"]]
    assert re.findall(r"\d\.\d{4,}", json.dumps([scores, cells])) == []
    assert shared["estimate"]["within_site_auc"] == pytest.approx(
        results["estimate"]["within_site_auc"], abs=1e-3
    )


def test_a_site_that_withholds_only_its_scores_is_shielded_too(results_of, tmp_path):
    results = results_of("sparse")
    results["sites"][0]["cross_validation"] = {"withheld": "fewer than 5 right or wrong answers in a class"}
    shared = shareable(results)
    assert (len(shown(shared, "cohort")), len(shown(shared, "cross_validation"))) == (4, 2)
    assert shared["cohort"] == results["cohort"] and shared["cross_validation"]["correct"] is None
    assert "rounded to the nearest 10" in Page(draw_safely(shared, tmp_path)).text
