"""`federated report`, and the files that it exports."""

import csv
import json
import shutil
from xml.etree import ElementTree

import numpy as np
import pytest
from matplotlib.image import imread
from nilearn.connectome import sym_matrix_to_vec

from federated import write_report
from federated.atlas import load_atlas
from federated.cli import main
from federated.report.exports import edge_table
from federated.results.support import Support
from tests.report.names import NETWORKS, REGIONS
from tests.report.pages import Page


@pytest.fixture(scope="module")
def exported(folder_of, tmp_path_factory):
    """The restricted exports, from the restricted results.json alone."""
    folder = tmp_path_factory.mktemp("exported")
    shutil.copy(folder_of("everything") / "restricted" / "results.json", folder)
    assert main(["report", str(folder)]) == 0
    return folder / "restricted" / "export"


def test_the_page_is_made_again_with_each_figure_as_a_file(exported, folder_of):
    for name in ("report.html", "restricted/report.html"):
        page = exported.parents[1] / name
        assert page.read_bytes() == (folder_of("everything") / name).read_bytes()
        assert {path.stem for path in page.parent.glob("export/*.png")} == set(Page(page).figures)
    for path in exported.glob("*.svg"):
        assert not ElementTree.parse(path).findall(".//{*}b")
        assert imread(path.with_suffix(".png"))[..., :3].std() > 0.03


def test_the_csv_names_each_edges_regions_and_holds_no_formula(exported, results_of):
    with (exported / "edges.csv").open(newline="", encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    results, ends = results_of("everything"), np.tril_indices(16, -1)
    assert [int(row["edge"]) for row in rows] == results["model"]["selected"] != []
    assert "folds" not in rows[0] and "refits" not in rows[0]  # of a model that selects nearly all
    sparse = csv.DictReader(edge_table(Support.of(results_of("sparse"))).decode().splitlines(keepends=True))
    assert [int(row["folds"]) for row in sparse] == results_of("sparse")["model"]["fold_counts"]
    for row in rows:
        for side, end in zip("ab", ends, strict=True):
            region = end[int(row["edge"])]
            assert row[f"name_{side}"].removeprefix("'") == REGIONS[region]
            assert row[f"network_{side}"].removeprefix("'") == NETWORKS[region % 4]
            assert [float(row[f"{axis}_{side}"]) for axis in "xyz"] == results["atlas"]["centres"][region]
    assert {"'=", "'@"} <= (starts := {cell[:2] for row in rows for cell in row.values()})
    assert not {start[0] for start in starts} & set("=@")


def test_brainnet_viewer_reads_six_words_a_node_and_a_square_matrix(exported, results_of):
    results = results_of("everything")
    words = np.loadtxt(exported / "brain.node", dtype=str, comments="#", encoding="ascii")
    matrix = np.loadtxt(exported / "brain.edge")
    assert words.shape == (16, 6)
    assert words[2:4, 5].tolist() == ["Area.2", "-"]
    np.testing.assert_array_equal(load_atlas(exported / "brain.node").centres, results["atlas"]["centres"])
    assert words[:, 3].tolist() == words[:4, 3].tolist() * 4
    np.testing.assert_array_equal(words[:, 4].astype(int), matrix.sum(axis=0))
    np.testing.assert_array_equal(matrix, matrix.T)
    assert (
        np.flatnonzero(sym_matrix_to_vec(matrix, discard_diagonal=True)).tolist()
        == results["model"]["selected"]
    )
    largest = sym_matrix_to_vec(np.loadtxt(exported / "largest.edge"), discard_diagonal=True)
    assert np.flatnonzero(largest).tolist() == sorted(results["model"]["largest"][:12])


def test_an_earlier_models_exports_go_and_the_users_own_files_stay(exported, folder_of, tmp_path):
    shutil.copytree(exported, tmp_path / "export")
    (tmp_path / "export" / "mine.png").touch()
    write_report(folder_of("unscored"), tmp_path)
    names = {path.name for path in (tmp_path / "export").iterdir()}
    assert names == {"convergence.svg", "convergence.png", "flow.csv", "table1.csv", "mine.png"}
    assert (tmp_path / "restricted" / "export" / "features.csv").exists()


def test_one_results_file_gets_a_page_of_its_own(folder_of, tmp_path):
    path = shutil.copy(folder_of("unscored") / "results.json", tmp_path / "results-old.json")
    assert {file.relative_to(tmp_path).parts[0] for file in write_report(path)} == {
        "report-old.html",
        "export-old",
    }


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        ({"format": 3}, "newer release"),
        ({"cohort": None}, "damaged"),
        ({"model": {"id": "a"}}, "damaged"),
        ({"sites": [{"name": "a"}]}, "damaged"),
    ],
)
def test_damaged_results_are_refused_and_the_page_is_kept(results_of, tmp_path, capsys, damage, message):
    (tmp_path / "results.json").write_text(json.dumps(results_of("unscored") | damage))
    (tmp_path / "report.html").write_text("earlier")
    assert main(["report", str(tmp_path)]) == 2
    assert message in capsys.readouterr().err
    assert (tmp_path / "report.html").read_text() == "earlier"


def test_a_folder_without_results_and_one_that_cannot_be_written_are_explained(folder_of, tmp_path, capsys):
    assert main(["report", str(tmp_path)]) == 2
    assert "results.json cannot be read" in capsys.readouterr().err
    (tmp_path / "file").touch()
    assert main(["report", str(folder_of("unscored")), "--out", str(tmp_path / "file")]) == 2
    assert "cannot be written" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("year", "title"), [("1999", "a comparison of 1 model"), ("2999", "development of a model")]
)
def test_a_folder_with_a_fit_and_a_comparison_shows_the_later(folder_of, results_of, tmp_path, year, title):
    comparison, fit = (
        json.loads((folder_of("comparison") / "comparison.json").read_text()),
        results_of("unscored"),
    )
    for entry in comparison["models"][:-1]:
        entry |= {"results": None, "reason": "<b>refused</b>"}
    fit["model"]["id"] = year
    (tmp_path / "comparison.json").write_text(json.dumps(comparison))
    (tmp_path / "results.json").write_text(json.dumps(fit))
    page = Page(write_report(tmp_path)[0])
    assert title in page.text[:200]
    assert ("<b>refused</b>" in page.text) == (year == "1999")
