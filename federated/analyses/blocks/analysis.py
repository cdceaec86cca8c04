"""A study of a linear model of several blocks, or of a Gaussian process that takes them as modalities."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, ClassVar

from federated.analyses.analysis import Run
from federated.analyses.blocks.coordinator import train_blocks, whole_study
from federated.analyses.blocks.modalities import train_on_modalities
from federated.analyses.blocks.site import OPERATION
from federated.analyses.classifier import Classifier
from federated.analyses.gp.analysis import GaussianProcess
from federated.analyses.linear.analysis import Linear
from federated.errors import InputError, in_block
from federated.features.preparation import Preparation
from federated.results.fields import Results, of_block
from federated.results.folder import atlas_fields
from federated.site.privacy.operation import Output

if TYPE_CHECKING:
    from federated.atlas import Atlas
    from federated.report.model import Report
    from federated.settings.study import StudySettings


class _LinearBlock(Linear):
    operations: ClassVar[Any] = (*Linear.operations, OPERATION)  # for the scores of its folds


@dataclass(frozen=True)
class _OfBlocks(Classifier):
    """A site holds each block's requests to that block's own analysis."""

    blocks: Mapping[str, Any] = field(default_factory=dict)
    atlases: Mapping[str, "Atlas | None"] = field(default_factory=dict)

    def describe(self) -> Iterator[str]:
        """The blocks differ only in their grids and in what is learnt of their features."""
        each = {name: list(block.describe()) for name, block in self.blocks.items()}
        first, *_ = each.values()
        yield from (line for line in first if all(line in lines for lines in each.values()))
        for name, lines in each.items():
            atlas = self.atlases[name]
            source = (
                f"the connections between {atlas.n_regions:,} regions" if atlas else "the sites' features"
            )
            own = [line for line in lines if not all(line in theirs for theirs in each.values())]
            yield " ".join([f"Block {name} has {source}.", *own])
        yield "A subject who lacks any block is left out."

    def outputs(self) -> list[Output]:
        of_blocks = [output for block in self.blocks.values() for output in block.outputs()]
        return list(dict.fromkeys([*of_blocks, OPERATION.sends]))


@dataclass(frozen=True)
class LinearBlocks(_OfBlocks, Linear):
    title = "A linear model of several blocks"
    operations: ClassVar[Any] = (*Linear.operations, OPERATION)

    @classmethod
    def from_study(cls, study: "StudySettings", atlas: "Atlas | None") -> Any:
        if not (study.blocks and atlas):
            raise InputError("Give each block of features a [blocks.NAME] table, and remove [analysis].")
        kind = GaussianProcess if study.model.classifier == "gp" else _LinearBlock
        blocks: dict[str, Any] = {}
        for name in study.blocks:
            with in_block(name):
                blocks[name] = kind.from_study(study.of_block(name), atlas.blocks[name])
        if kind is _LinearBlock:
            return cls(
                *whole_study([(each.model, each.plan) for each in blocks.values()]), blocks, atlas.blocks
            )
        first = next(iter(blocks.values()))
        return GpBlocks(first.model, replace(first.plan, preparation=Preparation()), blocks, atlas.blocks)

    @property
    def baseline(self) -> Any:
        return Linear(self.model, self.plan).baseline

    def describe(self) -> Iterator[str]:
        yield from super().describe()
        yield "Each block is fitted by itself. Their predictions are then weighted, and added up."

    def run(self, run: Run) -> Results:
        self.model.check_groups(run.groups)
        blocks = {name: (each.model, each.plan) for name, each in self.blocks.items()}
        results = train_blocks(run.federation, run.open_cohorts(), blocks, run.progress, run.journal)
        for block in results["blocks"]:
            block["atlas"] = atlas_fields(self.atlases[block["name"]])
        return results

    @classmethod
    def shareable(cls, result: Results) -> Results:
        blocks: list[Any] = []
        for block in result["blocks"]:
            shared: Any = Linear.shareable(of_block(result, block))
            blocks.append(block | {key: shared[key] for key in ("model", "search", "selection_frequency")})
        model = result["model"]
        if "cohort" in result["rounded"]:  # see `shareable_model`
            used = [(b["model"]["sparsity"], b["cohort"]["features"]) for b in blocks if b["weight"]]
            share = sum(sparsity * size for sparsity, size in used) / result["cohort"]["features"]
            model = model | {"sparsity": share * bool(model["n_selected"])}
        return result | {"model": model, "blocks": blocks}

    @classmethod
    def report_of(cls, results: Results) -> "Report":
        from federated.analyses.blocks.report import BlocksReport

        return BlocksReport(results)


@dataclass(frozen=True)
class GpBlocks(_OfBlocks, GaussianProcess):
    title = "A Gaussian process of several blocks"
    operations: ClassVar[Any] = (*GaussianProcess.operations, OPERATION)

    @property
    def baseline(self) -> Any:
        return GaussianProcess(self.model, self.plan).baseline

    def run(self, run: Run) -> Results:
        blocks = {name: each.plan for name, each in self.blocks.items()}
        return train_on_modalities(run, self.model, self.plan, blocks)
