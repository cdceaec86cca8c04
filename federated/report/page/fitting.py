"""How the model was chosen, and whether its fits converged."""

from federated.report import figures, notes
from federated.report.page.gallery import Gallery
from federated.report.page.markup import Content, aside, bullets, table, tag
from federated.report.wording import Results, counted, in_use, is_gp, strengths


def fitting_section(results: Results, gallery: Gallery) -> Content:
    model, search = results["model"], results["search"] or {}
    if is_gp(results):
        yield from _hyperparameters(model)
    elif len(search.get("cells", ())) > 1:
        yield tag("p", f"Of {len(search['cells']):,} settings, cross-validation chose {strengths(model)}.")
        caption = (
            "The grid of strengths. The outlined cell won, so its score is optimistic. λ is the strength of "
            "sparsity and γ that of the penalty"
            + ", and μ is the pull to the sites' mean"
            * ("mu" in in_use(model))
        )
        yield from gallery.show(figures.plot_search, results, f"{caption}.")
    else:
        yield tag("p", f"The study fixes {strengths(model)}, so there was no grid to search.")
    yield from bullets(notes.model_notes(results))
    yield tag("h3", "Convergence")
    yield from _convergence(results)
    if not is_gp(results):
        caption = (
            "The course of the final fit. No weights can have an objective below the certified bound, so the "
            "duality gap is the most by which the final model can miss its optimum."
        )
        yield from gallery.show(figures.plot_convergence, results, caption)


def _hyperparameters(model: Results) -> Content:
    yield tag("p", "Each site fits a Gaussian process of its own. They share these hyperparameters.")
    rows = [
        [name, f"{value:.3g}", model["on_bounds"].get(name, "")]
        for name, value in model["hyperparameters"].items()
    ]
    yield from table(["Hyperparameter", "Value", "On a bound"], rows, text=(0, 2))


def _convergence(results: Results) -> Content:
    model, search = results["model"], results["search"]
    rows: list[list] = [["Final model", 1, int(not model["converged"]), model.get("gap"), model.get("tol")]]
    if search:
        rows.append(["Cross-validation", *map(search.get, ("fits", "unconverged", "worst_gap", "tol"))])
    if left_out := results.get("leave_site_out"):
        rows.append(["Without a site", len(results["sites"]), left_out["unconverged"], None, None])
    if refitted := results.get("selection_frequency"):
        rows.append(["Refits to halves", refitted["refits"], refitted["unconverged"], None, None])
    headings = ["Fits", "Number", "Not converged", "Worst duality gap", "Tolerance"][
        : 3 if is_gp(results) else 5
    ]
    cells = [
        [name, f"{fits:,}", f"{failed:,}", *("-" if gap is None else f"{gap:.2g}" for gap in gaps)]
        for name, fits, failed, *gaps in rows
    ]
    yield from table(headings, [row[: len(headings)] for row in cells])
    own_rule = " The paper's algorithm stops by its own rule, whatever the gap." * (
        model.get("solver") == "paper"
    )
    yield aside(f"The final model took {counted(model['rounds'], 'round')}.{own_rule}")
