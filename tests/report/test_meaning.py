"""A figure is shown only where it means something."""

import json
from types import SimpleNamespace

import pytest
from scipy.stats import binomtest

from federated import run_study
from federated.cli import main
from federated.report.comparison.table import notes
from federated.report.exports import edge_table
from federated.report.folder import draw_safely
from federated.report.model import ModelReport
from federated.results.support import Support
from tests.report.pages import Page
from tests.report.studies import write_table_study

HELD_OUT = 'held_out = { set = "test" }'


def fit(study, capsys):
    """The restricted results, and all that the terminal and both pages say."""
    assert main(["fit", str(study), "--out", str(study.parent)]) == 0
    said = [capsys.readouterr().out, *(Page(page).text for page in study.parent.rglob("report.html"))]
    results = json.loads((study.parent / "restricted/results.json").read_text())
    return results, [" ".join(text.split()) for text in said]


def test_a_dense_model_of_one_site_has_no_stability_counts_of_refits_or_mu(tmp_path, capsys):
    model = 'coupling = "shared"\nlam = [1e-6, 1e-5]\ngamma = 0.1\n[validation]\nrefits = 3'
    results, said = fit(write_table_study(tmp_path, model, only=(60, 25)), capsys)
    assert [cell["lam"] for cell in results["search"]["cells"]] == [1e-6, 1e-5]
    assert results["cross_validation"]["stability"] is None
    assert len(said) == 3
    for text in said:
        assert "uses all 5 features" in text and "Cases have group = ASD or PDD, and controls have TD" in text
        assert not [
            word for word in ("Stability", "Refits, of", "μ", " mu ", "sites mixed the") if word in text
        ]
    assert (
        main(["predict", str(tmp_path), str(tmp_path / "study.toml"), "--out", str(tmp_path / "p.csv")]) == 0
    )
    assert "Cases have group = ASD or PDD" in capsys.readouterr().out


def test_a_binomial_p_is_given_only_where_the_majority_would_fail_that_test(tmp_path, capsys):
    results, said = fit(write_table_study(tmp_path, data=HELD_OUT, only=(420, 21)), capsys)
    assert results["held_out"]["accuracy"] > 0.9 and results["held_out"]["binomial_p"] is None
    assert not [text for text in said if "Binomial p" in text]
    even = run_study(write_table_study(tmp_path, data=HELD_OUT, only=(120, 60)), tmp_path)["held_out"]
    assert even["binomial_p"] == pytest.approx(binomtest(even["correct"], 40, alternative="greater").pvalue)


def test_a_comparison_says_which_class_is_the_case(folder_of):
    comparison = json.loads((folder_of("comparison") / "comparison.json").read_text())
    assert "Cases have dx = 1, and controls have 0." in notes(comparison)


def test_columns_keep_their_names_and_stay_text(results_of, tmp_path):
    results = results_of("unscored")
    results["cohort"]["feature_names"] = [f"=<b>{index}" for index in range(45)]
    first = results["model"]["largest"][0]
    page = Page(draw_safely(results, tmp_path).parent / "restricted/report.html")
    assert [str(first), f"=<b>{first}"] in [row[:2] for row in page.rows]
    assert f"\n{first},'=<b>{first}," in edge_table(Support.of(results)).decode()


def test_a_run_that_reused_no_fit_is_not_called_resumed():
    def notes(fits):
        report = SimpleNamespace(results={"resumed": {"attempts": 2, "fits_reused": fits}})
        return list(ModelReport.notes(report))

    assert notes(0) == [] and notes(3) == ["Resumed after an interruption, with 3 finished fits."]
