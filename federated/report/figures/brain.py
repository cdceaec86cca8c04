"""The selected edges in a glass brain."""

from matplotlib.figure import Figure
from numpy.typing import ArrayLike

from federated.outcomes import outcome_of
from federated.report.figures.glass_brain import EdgeSet, glass_brain
from federated.report.figures.style import BLUE, DARK, RED, note_tangent, styled
from federated.report.wording import counted, is_tangent
from federated.results.fields import Results
from federated.results.support import Missing, edges_of, why_no_atlas


@styled()
def plot_brain(results: Results, weights: ArrayLike | None = None) -> Figure:
    """Where the selected edges lie, with a row for each sign if the signs are known.

    `weights`, such as an estimator's `coef_`, gives sizes and signs where the results have none.
    """
    support, regions = edges_of(results, weights)
    if regions.centres is None:
        raise Missing(f"The edges cannot be placed in a brain. {why_no_atlas(results)}")
    if not support.is_telling:
        raise Missing(f"{'Every' if len(support) else 'No'} edge is selected, so none is drawn in a brain.")
    ranking = support.ranking()
    if support.signs is None:
        sets = [EdgeSet(support.which(len(support)).capitalize(), DARK, support.ends[:, ranking])]
    else:
        sides = ("a case", "a control") if outcome_of(results).chance else ("more", "less")
        signed = (ranking[support.signs[ranking] == sign] for sign in (1, -1))
        sets = [
            EdgeSet(f"Speaking for {side}: {counted(len(edges), 'edge')}", colour, support.ends[:, edges])
            for side, colour, edges in zip(sides, (RED, BLUE), signed, strict=True)
        ]
    figure = glass_brain(regions, sets, foot=0.3 * is_tangent(results))
    if is_tangent(results):
        note_tangent(figure)
    return figure
