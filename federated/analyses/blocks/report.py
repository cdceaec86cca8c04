"""A linear model of several blocks in words, figures and files. Each block is told of as a linear model."""

from collections.abc import Callable, Iterator, Mapping
from typing import TYPE_CHECKING

from federated.analyses.blocks.weighting import RIDGE
from federated.analyses.linear.objective.penalties import PENALTIES
from federated.analyses.linear.report import LinearReport
from federated.report.exports import feature_files
from federated.report.model import Cite, ModelReport
from federated.report.page.markup import Content, aside, bullets, table, tag
from federated.report.wording import counted, listed, number, percent
from federated.results.fields import BlockResults, Estimate, Results, of_block

if TYPE_CHECKING:
    from federated.report.page.gallery import Gallery


class BlocksReport(LinearReport):
    def __init__(self, results: Results) -> None:
        super().__init__(results)
        self._blocks, self._headline = results["blocks"], self._outcome.scores[0]
        self._parts = {block["name"]: LinearReport(of_block(results, block)) for block in self._blocks}

    @property
    def name(self) -> str:
        penalties = dict.fromkeys(PENALTIES[block["model"]["penalty"]].title for block in self._blocks)
        return f"{self.kind.capitalize()} {listed(list(penalties))} on {counted(len(self._blocks), 'block')}"

    def summary(self) -> Iterator[str]:
        yield f"Model: {counted(len(self._blocks), 'block')}, each fitted by itself and then weighted."
        for block in self._blocks:
            alone = f"Its {self._headline.title} alone is {number(self._alone(block)['value'])}"
            adds = f", and it adds {_gain(lead)}" if (lead := block.get("adds")) else ""
            yield f"Block {block['name']} has {percent(block['weight'])} of the weight. {alone}{adds}."
            yield from (f"  {line}" for line in self._parts[block["name"]].summary())

    def problems(self) -> Iterator[str]:
        for name, part in self._parts.items():
            yield from (f"In block {name}: {problem}" for problem in part.problems())
        if (left_out := self.results.get("leave_site_out")) and left_out["unconverged"]:
            yield f"{left_out['unconverged']:,} of the fits without a site did not converge. Raise max_iter."

    def notes(self) -> Iterator[str]:
        for name, part in self._parts.items():
            yield from (f"In block {name}: {note}" for note in part.grid_notes())
        if not self.model["n_selected"]:
            yield "No block follows the outcome in cross-validation, so predictions depend only on the site."
        yield from ModelReport.notes(self)

    def own_sections(self) -> Mapping[str, Content]:
        return {"Blocks": self._contributions()}

    def methods(self, cite: Cite) -> Iterator[str]:
        told = set[str]()
        for name, part in self._parts.items():
            own = [line for line in part.methods(cite) if line not in told or line.startswith(("Of ", "It "))]
            yield f"Block {name} was fitted {'likewise' if told else 'by itself'}."
            yield from own
            told.update(own)
        weights = listed([f"{block['weight']:.2f} ({block['name']})" for block in self._blocks])
        yield (
            "The blocks' decisions were standardised, and weighted by a non-negative ridge regression "
            f"(penalty {RIDGE}) of the outcome on their out-of-fold values. The final weights were {weights}."
        )
        if not self.search["nested"]:
            yield (
                "Each fold was scored with the hyperparameters and weights that the other folds gave, after "
                "subtracting that fold's own term from their sums, to cancel its influence on their fits."
            )
        yield from self.calibration_methods()

    def fitting(self, gallery: "Gallery") -> Content:
        yield from bullets(ModelReport.notes(self))
        yield from self._of_each(gallery, LinearReport.fitting)

    def features(self, gallery: "Gallery") -> Content:
        return self._of_each(gallery, LinearReport.features)

    def exports(self) -> Iterator[tuple[str, bytes]]:
        yield from ModelReport.exports(self)
        for name, part in self._parts.items():
            yield from ((f"block-{name}-{file}", content) for file, content in feature_files(part.results))

    def _of_each(self, gallery: "Gallery", section: Callable[[LinearReport, "Gallery"], Content]) -> Content:
        for block in self._blocks:
            yield tag("h3", f"Block {block['name']}")
            if not block["weight"]:
                yield aside("This block has no weight in the final model, so what follows is of it alone.")
            yield from section(self._parts[block["name"]], gallery.of_block(block["name"]))

    def _alone(self, block: BlockResults) -> Estimate:
        return block["alone"][self._headline.key]

    def _contributions(self) -> Content:
        title, rows = self._headline.title, []
        for block in self._blocks:
            alone, folds = self._alone(block), block["weight_of_fold"]
            rows.append(
                [
                    block["name"],
                    f"{block['cohort']['features']:,}",
                    f"{block['weight']:.2f} ({min(folds):.2f} to {max(folds):.2f})",
                    f"{number(alone['value'])} ({number(alone['low'])} to {number(alone['high'])})",
                    number(without["value"]) if (without := block.get("without")) else "-",
                    _gain(adds) if (adds := block.get("adds")) else "-",
                ]
            )
        assert self.results["estimate"]
        together = number(self.results["estimate"][self._headline.key]["value"])
        yield tag("p", f"All blocks together have a {title} of {together} in cross-validation.")
        yield from table(["Block", "Features", "Weight", "Alone", "All the others", "What it adds"], rows)
        yield aside(
            "A weight is the block's share of the final model, with its range over the folds. The other "
            f"figures are the {title}, with 95% intervals. What a block adds is the lead of all blocks over "
            "all the others, paired by subject. One that repeats another adds nothing, however good it is."
        )


def _gain(lead: Estimate) -> str:
    return "{value:+.3f} ({low:+.3f} to {high:+.3f})".format(**lead)
