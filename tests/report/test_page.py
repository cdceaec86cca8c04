import json
import shutil
import subprocess
import sys
from copy import deepcopy
from pathlib import Path

import numpy as np
import pytest

from federated import run_study
from federated.cli import main
from federated.report import figures, tables
from federated.report.folder import draw_safely
from federated.text import printable
from tests.report.names import COLUMN, NETWORKS, SITES
from tests.report.pages import Page

RESTRICTED = "restricted/report.html"


def restricted_page(results, folder):
    return Page(draw_safely(results, folder).parent / RESTRICTED)


@pytest.mark.parametrize(
    ("study", "drawn", "phrases"),
    [
        (
            "everything",
            "estimates permutations sites roc calibration search convergence support brain",
            [
                f"better than {COLUMN} alone?",
                "Sums were masked",
                "not plain edges",
                "seed 0",
                "NumPy",
            ],
        ),
        (
            "gp",
            "estimates sites roc calibration",
            ["selects none", "Solin", "Log predictive density", "not masked"],
        ),
        (
            "withheld",
            "estimates roc calibration search support",
            ["nested 2-fold", "each site solved by itself", "no atlas"],
        ),
        ("unscored", "convergence", ["Not tested", "Table of features", "45 features", "at 1 site."]),
        (
            "empty",
            "estimates sites roc calibration search convergence support",
            ["site? No ", "selects 0 of 120 edges"],
        ),
        (
            "comparison",
            "models models_roc models_support sites roc calibration convergence support brain",
            ["comparison of 3 models", "EN (ℓ1/ℓ2)", "Site majority", "no correction for trying 3"],
        ),
    ],
)
def test_each_kind_of_result_has_its_figures_and_names_no_subject_or_path(folder_of, study, drawn, phrases):
    page, shared = (Page(folder_of(study) / name) for name in (RESTRICTED, "report.html"))
    assert set(shared.figures) - {"networks"} <= set(page.figures) - {"support", "brain"}
    assert "do not share" not in shared.text and "Restricted: keep" in page.text
    assert list(page.figures) == drawn.split()
    assert [phrase for phrase in phrases if phrase not in page.text] == []
    assert "sim0" not in page.text + shared.text
    assert folder_of(study).parent.name not in page.text + shared.text


def test_the_page_gives_the_stored_figures(folder_of, results_of):
    page, results = Page(folder_of("everything") / RESTRICTED), results_of("everything")
    assert (
        "{value:.3f} (95% interval {low:.3f} to {high:.3f})".format(**results["estimate"]["within_site_auc"])
        in page.text
    )
    assert ["Left out: there is no scan", "1"] in [row[:2] for row in page.rows]
    for site in results["sites"]:
        scores, name = site["cross_validation"], printable(site["name"])
        expected = [name, str(scores["subjects"]), str(scores["cases"]), f"{scores['within_site_auc']:.3f}"]
        assert expected in [row[:4] for row in page.rows]
    page, results = Page(folder_of("sparse") / RESTRICTED), results_of("sparse")
    assert "Refits, of 4" in page.text
    edges = {int(row[0]): int(row[-2]) for row in page.rows if row[0].isdecimal()}
    counts = results["selection_frequency"]["counts"]
    assert edges == {edge: counts[edge] for edge in results["model"]["selected"]} != {}
    assert list(edges) == results["model"]["largest"]


def test_every_message_is_accounted_for_under_what_it_holds(folder_of, results_of):
    results = results_of("everything")
    for kinds in results["sent"].values():
        assert sum(messages for messages, _ in kinds.values()) == results["traffic"]["rounds"]
        assert kinds["masking"][0] == 3  # keys, signatures and assent; a masked sum counts as what it holds
    assert (
        sum(size for kinds in results["sent"].values() for _, size in kinds.values())
        == results["traffic"]["bytes_up"]
    )
    assert ["Sums for learnt features", "masked sum"] in [
        row[:2] for row in Page(folder_of("everything") / RESTRICTED).rows
    ]
    assert "Sums for learnt features" not in Page(folder_of("gp") / RESTRICTED).text


def test_a_site_that_withholds_is_named_only_as_withholding(results_of, tmp_path):
    page = Page(draw_safely(results_of("withheld") | {"unused_sites": {"far": 4321}}, tmp_path))
    own = [row[1:3] for row in page.rows if row[0] in map(printable, SITES)]
    assert own == [["Withheld: the site's policy"] * 2] * 4
    assert "Site far is left out of the study." in page.text
    assert "Each site" not in page.figures["roc"]


def test_names_stay_text_in_the_figures(folder_of):
    drawn = Page(folder_of("everything") / RESTRICTED).figures
    assert set(map(printable, SITES)) <= set(drawn["sites"])
    assert set(NETWORKS) <= set(drawn["support"])
    assert all(any("not plain edges" in text for text in drawn[name]) for name in ("support", "brain"))


def test_the_largest_study_gives_a_small_page(results_of, tmp_path):
    results, rng = results_of("empty"), np.random.default_rng(0)
    centres, networks = rng.uniform(-60, 60, (1000, 3)).tolist(), [f"net {i % 40}" for i in range(1000)]
    results["atlas"] = {"centres": centres, "names": None, "labels": None, "networks": networks}
    results["cohort"]["features"] = 499_500
    results["model"] |= {
        "selected": list(range(300_000)),
        "fold_counts": rng.integers(3, size=300_000).tolist(),
    }
    results["sent"] = {f"site {i}": {"solver": [1, 1]} for i in range(50)}
    results["sites"] = [results["sites"][0] | {"name": name} for name in results["sent"]]
    page = restricted_page(results, tmp_path)
    assert max(path.stat().st_size for path in tmp_path.rglob("*.html")) < 2e6
    assert "500 of the 300,000 selected edges" in page.text
    assert "21 others" in page.figures["support"]
    assert "site 49" in page.figures["sites"]


def test_results_of_the_first_release_say_what_they_lack(tmp_path):
    shutil.copy(Path(__file__).with_name("results-0.1.0.json"), tmp_path / "results.json")
    assert main(["report", str(tmp_path)]) == 0
    page = Page(tmp_path / RESTRICTED)
    assert list(page.figures) == ["estimates", "sites", "roc", "search"]
    for lacking in (
        "without their atlas",
        "stored without one",
        "without each site's messages",
        "not stored",
    ):
        assert lacking in page.text


def test_a_figure_that_fails_costs_only_itself(results_of, tmp_path, monkeypatch, caplog):
    def plot_roc(results):
        raise RuntimeError(f"no font in {tmp_path}")

    monkeypatch.setattr(figures, "plot_roc", plot_roc)
    page = Page(draw_safely(results_of("gp"), tmp_path))
    assert list(page.figures) == ["estimates", "sites", "calibration"]
    assert "roc figure could not be drawn" in page.text
    assert "no font" in caplog.text
    assert "no font" not in page.text
    caplog.clear()


def test_a_page_that_fails_loses_no_fit_and_leaves_no_older_page(folder_of, tmp_path, monkeypatch, caplog):
    study = folder_of("unscored").with_suffix(".toml")
    shutil.copytree(folder_of("unscored"), tmp_path, dirs_exist_ok=True)
    monkeypatch.setitem(sys.modules, "federated.report.page.gallery", None)
    assert run_study(study, tmp_path) == json.loads((tmp_path / "restricted/results.json").read_text())
    assert not list(tmp_path.rglob("*.html"))
    assert "The results are saved" in caplog.text
    caplog.clear()


def test_a_page_imports_nothing_slow_and_ignores_the_users_matplotlib(folder_of, tmp_path):
    (tmp_path / "matplotlibrc").write_text("text.usetex: True\nsavefig.bbox: tight\nfont.size: 30\n")
    script = (
        "import sys, pathlib\n"
        "from federated.results import folder as results\nfrom federated.report.folder import draw_safely\n"
        "draw_safely(results.read(pathlib.Path(sys.argv[1])), pathlib.Path()); print(*sys.modules)"
    )
    said = subprocess.check_output(
        [sys.executable, "-c", script, folder_of("empty")], cwd=tmp_path, text=True
    )
    assert not set(said.split()) & {"matplotlib.pyplot", "nilearn.plotting", "pandas", "sklearn"}
    assert (tmp_path / "report.html").read_bytes() == (folder_of("empty") / "report.html").read_bytes()


def test_real_sites_have_no_seed_and_their_rounded_counts_are_explained(results_of, tmp_path):
    results = results_of("gp") | {"engine": "grpc", "seed": None, "privacy": {"masked": True}}
    results["sites"][0]["cohort"] = {"withheld": "fewer than 5 subjects in a class"}
    results["cohort"]["excluded"] += 13
    results["participants"] = {"not_approved_at": ["north"]}
    page = Page(draw_safely(results, tmp_path))
    for phrase in (
        "there is no seed",
        "rounds its counts down",
        "since north approved this study under an earlier release",
        "rounded to the nearest 10",
        "Sums were masked",
    ):
        assert phrase in page.text
    assert "one machine" not in page.text
    assert "reason not released" in [row[0] for row in page.rows]


def test_a_fit_that_stopped_with_no_bound_is_drawn_and_warned_of(results_of, tmp_path):
    results = results_of("unscored")
    results["model"] |= {"gap": None, "converged": False}
    page = Page(draw_safely(results, tmp_path))
    assert "The final model did not converge" in page.text
    assert "Objective" in page.figures["convergence"]
    assert "Tolerance" not in page.figures["convergence"]


@pytest.mark.parametrize("stored_as", ["mean_solver", "solver"])  # the second, before 0.4.0
def test_the_rounds_of_a_shared_model_are_shown_as_sums_for_the_mean_model(results_of, tmp_path, stored_as):
    results = results_of("sparse")
    results = results | {"model": results["model"] | {"coupling": "shared", "mu": 1.0}}
    results["sent"] = {name: {stored_as: [10, 1000]} for name in results["sent"]}
    rows = [row[:2] for row in restricted_page(results, tmp_path).rows]
    assert ["Sums for the mean model", "unmasked sum"] in rows
    assert "The solver's sums" not in [row[0] for row in rows]


def test_the_two_sensitivities_are_told_apart_and_one_stability_is_given_once(results_of):
    results = results_of("everything")
    rates, own = results["performance"]["cross_validation"]["rates"], results["cross_validation"]
    corrected = tables.calls_line(results, "cross_validation", corrected=True)
    assert corrected.startswith("Corrected") and f"{rates['sensitivity']['value']:.3f}" in corrected
    said = " ".join(tables.lines_beneath(results, "cross_validation"))
    assert f"Uncorrected, sensitivity is {own['sensitivity']:.3f}" in said and "a little higher" in said

    results = deepcopy(results)
    for scores in (results, *results["sites"]):
        scores["cross_validation"]["stability"] = 0.25
    assert "Stability" not in tables.score_table(results, "cross_validation")[0]
    assert "Stability is 0.250." in " ".join(tables.lines_beneath(results, "cross_validation"))
    results["sites"][0]["cross_validation"]["stability"] = 0.5
    assert tables.score_table(results, "cross_validation")[1][0][-1] == "0.500"
