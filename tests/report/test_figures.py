"""What is drawn, against plain NumPy and nilearn's own plots."""

import numpy as np
import pytest
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from nilearn.connectome import vec_to_sym_matrix
from nilearn.plotting import plot_connectome

from federated import InputError, MultisiteSVCCV
from federated.report import figures
from federated.report.figures.outline import outline
from federated.report.figures.style import render
from federated.results.support import Support
from federated.simulation import simulate


def selecting(selected, centres, networks=None):
    atlas = {"centres": np.asarray(centres).tolist(), "names": None, "labels": None, "networks": networks}
    features = len(centres) * (len(centres) - 1) // 2
    return {"cohort": {"features": features}, "model": {"selected": list(selected)}, "atlas": atlas}


def segments(axes):
    """Of the lines in one row of brains: views × edges × ends × 2."""
    return np.array([each.get_segments() for each in axes.collections if isinstance(each, LineCollection)])


@pytest.mark.parametrize("seed", range(3))
def test_the_support_matrix_is_nilearns_matrix_in_the_networks_order(seed):
    rng = np.random.default_rng(seed)
    regions = int(rng.integers(5, 40))
    mask, networks = rng.random(regions * (regions - 1) // 2) < 0.3, rng.choice([2, 10, 1], regions)
    results = selecting(np.flatnonzero(mask), rng.normal(size=(regions, 3)), list(map(str, networks)))
    matrix, shares = (axes.images[0].get_array() for axes in figures.plot_support(results).axes)
    expected, order = vec_to_sym_matrix(mask * 1.0, np.zeros(regions)), np.argsort(networks, kind="stable")
    np.testing.assert_array_equal(matrix, expected[np.ix_(order, order)])
    np.fill_diagonal(expected, np.nan)
    for (i, j), share in np.ndenumerate(shares):
        block = expected[np.ix_(*(networks == np.unique(networks)[k] for k in (i, j)))]
        assert share == pytest.approx(np.nansum(block) / max(1, np.isfinite(block).sum()))


def test_edges_are_placed_up_to_the_largest_atlas():
    rows = np.arange(1, 5000)
    firsts = rows * (rows - 1) // 2
    ends = Support(0, np.concatenate([firsts, firsts + rows - 1]), None, {}).ends
    np.testing.assert_array_equal(ends, [np.tile(rows, 2), np.concatenate([0 * rows, rows - 1])])


def test_the_brain_and_its_edges_lie_as_nilearn_draws_them():
    centres = np.array([[-40.0, 20, 10], [0, 0, 0], [30, -70, 45]])
    theirs = plot_connectome(vec_to_sym_matrix(np.array([0, 1.0, 0]), np.zeros(3)), centres, figure=Figure())
    axes = figures.plot_brain(selecting([1], centres)).axes[0]
    ours, patches = segments(axes)[:, 0], iter(axes.patches)
    for direction, edge in zip("xz", ours, strict=True):
        view = theirs.axes[direction].ax
        (line,) = view.lines
        shift = edge.mean(axis=0) - line.get_xydata().mean(axis=0)
        assert sorted((edge - shift).tolist()) == sorted(line.get_xydata().tolist())
        strokes = [
            (p.get_transform() - view.transData).transform(p.get_path().vertices) for p in view.patches
        ]
        drawn = np.vstack([next(patches).get_path().vertices for _ in outline(direction)]) - shift
        for summary in (np.min, np.max):
            np.testing.assert_allclose(summary(drawn, axis=0), summary(np.vstack(strokes), axis=0), atol=1e-6)


def test_centres_that_are_not_in_mni_space_are_not_put_in_a_brain():
    with pytest.raises(InputError, match="outside MNI space"):
        figures.plot_brain(selecting([0], [[90, 126, 72], [100, 130, 80], [95, 120, 70]]))


def test_the_maps_put_each_cell_at_its_strengths(results_of):
    results = results_of("everything")
    cells, panels = results["search"]["cells"], figures.plot_search(results).axes
    for panel, (key, mu) in zip(
        panels, [(k, mu) for k in ("within_site_auc", "sparsity") for mu in (1, 4)], strict=True
    ):
        lams = [float(text.get_text()) for text in panel.get_xticklabels()]
        drawn = dict(zip(lams, panel.collections[0].get_array().ravel(), strict=True))
        assert drawn == {cell["lam"]: cell[key] for cell in cells if cell["mu"] == mu}
        best = cells[results["search"]["best_cell"]]
        outlined = [lams[round(patch.get_xy()[:4, 0].mean())] for patch in panel.patches]
        assert outlined == [best["lam"]] * (best["mu"] == mu)


def test_a_roc_curves_area_is_near_the_auc(results_of):
    results = results_of("everything")
    (curve,) = (line for line in figures.plot_roc(results).axes[0].lines if "Within" in line.get_label())
    area = np.trapezoid(curve.get_ydata(), curve.get_xdata())
    assert area == pytest.approx(results["cross_validation"]["within_site_auc"], abs=0.06)
    assert area > 0.7


def test_an_estimators_results_and_weights_can_be_drawn():
    study = simulate(regions=12, sites=2, subjects=80, effect=0.3)
    search = MultisiteSVCCV(lam=[0.05, 0.1], gamma=0.1, cv=2, atlas=study.centres)
    results = search.fit(study.features, study.labels, sites=study.sites).results_
    for plot in (figures.plot_estimates, figures.plot_sites, figures.plot_roc, figures.plot_search):
        assert render(plot(results), "svg").count(b"<text") > 5
    last_round, objective = figures.plot_convergence(results).axes[0].lines[0].get_xydata()[-1]
    assert (last_round, objective) == (search.n_iter_, pytest.approx(search.objective_, rel=0.01))
    rows, mean = figures.plot_brain(results, search.coef_).axes, search.coef_.mean(axis=0)
    titles = [
        f"Speaking for a case: {(mean > 0).sum()} edges",
        f"Speaking for a control: {(mean < 0).sum()} edges",
    ]
    assert [axes.texts[0].get_text() for axes in rows] == titles
    with pytest.raises(InputError, match="Give 66 finite"):
        figures.plot_support(results, mean[1:])
    with pytest.raises(InputError, match="no permutation test"):
        figures.plot_permutations(results)
