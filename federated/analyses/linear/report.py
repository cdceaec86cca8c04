"""A fitted linear model in words, figures and files. Figures bring matplotlib, so are imported when drawn."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from federated.analyses.linear.objective.couplings import COUPLINGS
from federated.analyses.linear.objective.penalties import PENALTIES
from federated.outcomes import outcome_of
from federated.report.exports import feature_files
from federated.report.model import Cite, ModelReport
from federated.report.page.markup import Content, bullets, tag
from federated.report.wording import SYMBOLS, chosen_values, hyperparameter, hyperparameter_values, listed
from federated.results.fields import Results, n_selected

if TYPE_CHECKING:
    from federated.report.page.gallery import Gallery


class LinearReport(ModelReport):
    reference = (
        "Watanabe T, Kessler D, Scott C, Sripada C. Multisite disease classification with functional "
        "connectomes via multitask structured sparse SVM. In Sparsity Techniques in Medical Imaging, 2014."
    )

    def __init__(self, results: Results) -> None:
        super().__init__(results)
        self._outcome = outcome_of(results)
        self.family, self.baseline = (
            f"penalised linear {self._outcome.words.model}s",
            self._outcome.words.baseline,
        )

    @property
    def name(self) -> str:
        return f"{self.kind.capitalize()} {PENALTIES[self.model['penalty']].title}"

    @property
    def kind(self) -> str:
        return self.model["coupling"]

    @property
    def _loss(self) -> str:
        return f"the {self.model.get('loss', 'hinge').replace('_', ' ')} loss"

    def summary(self) -> Iterator[str]:
        model = self.model
        options = [
            f"{name} {hyperparameter(value, plain=True)}" for name, value in chosen_values(model).items()
        ]
        options += [f"{model['loss']} loss"] * (model["loss"] != "hinge")
        options += ["balanced"] * bool(model["class_weight"])
        yield f"Model: {model['coupling']} {model['penalty']}, {', '.join(options)}."
        if (count := n_selected(model)) == (n_features := self.results["cohort"]["features"]):
            yield f"It uses all {n_features:,} features."
        else:
            yield f"It selects {count:,} of {n_features:,} features ({model['sparsity']:.2%} of all weights)."

    def problems(self) -> Iterator[str]:
        model, search = self.model, self.search
        if not model["converged"]:
            yield (
                f"The final model did not converge in {model['rounds']:,} rounds: its duality gap is "
                f"{_gap(model['gap'])}, not {model['tol']:g}. Raise max_iter or tol."
            )
        if search and search["unconverged"]:
            yield (
                f"{search['unconverged']:,} of {search['fits']:,} cross-validation fits did not converge: "
                f"the worst duality gap is {_gap(search['worst_gap'])}, not {search['tol']:g}. "
                "Raise max_iter."
            )
        for part, fits in (
            (self.results.get("leave_site_out"), "fits without a site"),
            (self.results.get("selection_frequency"), "refits to halves"),
        ):
            if part and part["unconverged"]:
                yield f"{part['unconverged']:,} of the {fits} did not converge. Raise max_iter."

    def notes(self) -> Iterator[str]:
        if not n_selected(self.model):
            yield (
                "No feature is selected, so predictions depend only on the site. A smaller lam selects more."
            )
        yield from self.grid_notes()
        yield from super().notes()

    def grid_notes(self) -> Iterator[str]:
        for name, end in self.search.get("on_edge", {}).items():
            beyond = "smaller" if end == "least" else "larger"
            yield f"The chosen {name} is the {end} in the grid, so a {beyond} one may do better."

    def legend(self, label: str) -> Iterator[str]:
        if self.model.get("class_weight"):
            balanced = "weights a site's two classes equally, which favours BSR over ACC"
            yield f"{label} has {self._loss}, and {balanced}."
        elif self.model.get("loss", "hinge") != "hinge":
            yield f"{label} has {self._loss}."

    def methods(self, cite: Cite) -> Iterator[str]:
        model, values = self.model, hyperparameter_values(self.model)
        parts = [self._loss, f"the {PENALTIES[model['penalty']].title} penalty"]
        parts += ["balanced class weights"] * bool(model.get("class_weight"))
        parts.append("an unpenalised intercept" if model["fit_intercept"] else "no intercept")
        yield f"The model was a {self.family[:-1]}{cite(self.reference)} with {listed(parts)}."
        if self._outcome.n_models > 1:
            yield "Each class was fitted against the rest, and the highest decision gave the call."
        yield (
            "Its decision is the weighted sum of a subject's features"
            + ", plus the intercept" * model["fit_intercept"]
            + "."
        )
        yield COUPLINGS[model["coupling"]].methods
        if (points := len(self.search.get("cells", ()))) > 1:
            criterion = self._outcome.score_for(self.search["criterion"]).title
            tried = {
                name: sorted({point[name] for point in self.search["cells"]}) for name in chosen_values(model)
            }
            ranges = [
                f"{SYMBOLS[name]} from {hyperparameter(own[0])} to {hyperparameter(own[-1])}"
                for name, own in tried.items()
                if len(own) > 1
            ]
            yield from [f"The grid had {listed(ranges)}."] * bool(ranges)
            yield f"Of {points:,} settings, {values} had the best {criterion}."
        else:
            yield f"The hyperparameters were fixed at {values}."
        yield from self.calibration_methods()
        solver = "that paper's algorithm" if model["solver"] == "paper" else "ADMM"
        gap = "" if model["gap"] is None else f", to a relative duality gap of {model['gap']:.2g}"
        yield f"The final model was fitted to all training subjects by {solver}{gap}."
        yield f"It selected {n_selected(model):,} of the features."

    def calibration_methods(self) -> Iterator[str]:
        if self.model.get("thresholds"):
            yield (
                "Thresholds were set midway between the classes' out-of-fold decisions, and each fold was "
                "scored at the threshold that the other folds gave."
            )
        if self.model.get("calibrated"):
            yield "Probabilities were calibrated by logistic regression on the out-of-fold decisions."

    def fitting(self, gallery: "Gallery") -> Content:
        from federated.report.figures import plot_convergence, plot_search

        values = hyperparameter_values(self.model)
        if (points := len(self.search.get("cells", ()))) > 1:
            yield tag("p", f"Of {points:,} settings, cross-validation chose {values}.")
            mu = ", and μ is the pull to the sites' mean" * ("mu" in chosen_values(self.model))
            caption = (
                "The grid of hyperparameters. The outlined point won, so its score is optimistic. "
                f"λ weighs the sparsity term and γ the penalty{mu}."
            )
            yield from gallery.show(plot_search, self.results, caption)
        else:
            yield tag("p", f"The study fixes {values}, so there was no grid to search.")
        yield from bullets(self.notes())
        own_rule = " The paper's algorithm stops by its own rule, whatever the gap."
        yield from self.convergence(own_rule * (self.model["solver"] == "paper"))
        caption = (
            "The course of the final fit. No weights can have an objective below the certified bound, so the "
            "duality gap is the most by which the final model can miss its optimum."
        )
        if self._outcome.n_models == 1:
            yield from gallery.show(plot_convergence, self.results, caption)

    def features(self, gallery: "Gallery") -> Content:
        from federated.report.page.edges import edge_section

        return edge_section(self.results, gallery)

    def exports(self) -> Iterator[tuple[str, bytes]]:
        yield from super().exports()
        yield from feature_files(self.results)


def _gap(gap: float | None) -> str:
    return "unknown" if gap is None else f"{gap:.2g}"
