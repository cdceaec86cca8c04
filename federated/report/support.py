"""The features that the final model selects, and what is known of each."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike, NDArray

from federated.errors import InputError
from federated.report.regions import Regions, study_regions
from federated.report.wording import Results, is_gp
from federated.validation.coordinator.figures import selects_nearly_all

_DENSE, _PICTURED = 0.25, 0.1  # shares of all features
_FEWEST_EDGES = 10  # in a pair of networks whose count is shared; of fewer, it would point to single edges
IN_RESTRICTED = "Single features are only in the restricted results, which are in the folder restricted/."


class Missing(InputError):
    """The results do not hold what was asked for. The text says why, in words that a page can show."""


@dataclass(frozen=True, eq=False)
class Support:
    """Every array has an entry for each of `selected`."""

    n_features: int
    selected: NDArray[np.int64]
    regions: Regions | None
    counts: dict[str, tuple[NDArray[np.int64], int]]  # how many "refits" or "folds" select it, of all
    weights: NDArray[np.float64] | None = None  # only from a caller who holds them
    ranks: NDArray[np.int64] | None = None  # by size, from 1; 0 beyond those that the results rank
    signs: NDArray[np.int64] | None = None  # 0 where it is not known
    part_of: int | None = None  # how many are selected, if these are only the largest of them
    names: list[str] | None = None  # of all the features, where they are a table's columns

    @classmethod
    def of(cls, results: Results, weights: ArrayLike | None = None) -> "Support":
        if is_gp(results):
            raise Missing("A Gaussian process uses every feature, and selects none.")
        model, n_features = results["model"], results["cohort"]["features"]
        if model["selected"] is None and weights is None:
            raise Missing(IN_RESTRICTED)
        rows = None if weights is None else _checked(weights, n_features)
        listed = (
            np.flatnonzero(np.any(rows, axis=0)) if rows is not None and model["selected"] is None else None
        )
        selected = np.array(model["selected"] if listed is None else listed, dtype=np.int64)
        counts = {} if selects_nearly_all(len(selected), n_features) else _counts(results, selected)
        found = cls(
            n_features, selected, study_regions(results), counts, names=results["cohort"].get("feature_names")
        )
        if rows is None:
            ranks, signs = _ranks_and_signs(model, selected)
            return replace(found, ranks=ranks, signs=signs)
        mean = rows[:, selected].mean(axis=0)
        return replace(found, weights=mean, signs=np.sign(mean).astype(int))

    def pictured(self) -> "Support":
        """A dense model would fill any picture, so its largest features stand for it."""
        if self.ranks is None or len(self) <= _DENSE * self.n_features:
            return self
        kept = (self.ranks > 0) & (self.ranks <= math.ceil(_PICTURED * self.n_features))
        return replace(
            self,
            selected=self.selected[kept],
            counts={kind: (count[kept], total) for kind, (count, total) in self.counts.items()},
            ranks=self.ranks[kept],
            signs=None if self.signs is None else self.signs[kept],
            part_of=len(self),
        )

    def __len__(self) -> int:
        return len(self.selected)

    @property
    def noun(self) -> str:
        return "feature" if self.regions is None else "edge"

    @property
    def is_telling(self) -> bool:
        """Whether any feature stands out from the rest."""
        return len(self) > 0 and (len(self) < self.n_features or self._is_ranked)

    @property
    def _has_sizes(self) -> bool:
        return self.weights is not None or self.ranks is not None

    @property
    def _is_ranked(self) -> bool:
        return self._has_sizes or any(np.ptp(count) for count, _ in self.counts.values())

    @cached_property
    def ends(self) -> NDArray[np.int64]:
        """2 × edges: the rows and columns of `numpy.tril_indices`, without making them for every edge."""
        rows = ((1 + np.sqrt(1 + 8 * self.selected)) // 2).astype(np.int64)
        return np.stack([rows, self.selected - rows * (rows - 1) // 2])

    def degrees(self) -> NDArray[np.intp]:
        return np.bincount(self.ends.ravel(), minlength=len(self.regions or ()))

    def ranking(self) -> NDArray[np.intp]:
        """The largest or steadiest first. Ties are shuffled, so that the first few favour no region."""
        keys: list[np.ndarray] = [np.random.default_rng(0).random(len(self))]
        keys += [-count for count, _ in reversed(self.counts.values())]
        if self.ranks is not None:
            keys += [self.ranks, self.ranks == 0]
        return np.lexsort(keys if self.weights is None else [*keys, -np.abs(self.weights)])

    def which(self, shown: int) -> str:
        """In words, the first `shown` of the ranking."""
        if self.part_of:
            return f"the largest {min(shown, len(self)):,} of the {self.part_of:,} selected {self.noun}s"
        if shown >= len(self):
            return (
                f"all {len(self):,} selected {self.noun}s"
                if len(self) > 1
                else f"the one selected {self.noun}"
            )
        of_all = f"{shown:,} of the {len(self):,} selected {self.noun}s"
        if self._has_sizes:
            return f"the largest {of_all}"
        if not self._is_ranked:
            return f"a random {of_all}"
        return f"{of_all}: those that the most {next(iter(self.counts))} select, with ties drawn at random"

    def blocks(self, group_of: NDArray[np.intp]) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        """For each pair of groups, the edges that are selected and the edges that there are."""
        sizes = np.bincount(group_of)
        first, second = group_of[self.ends]
        ordered = np.bincount(first * len(sizes) + second, minlength=len(sizes) ** 2).reshape(len(sizes), -1)
        possible = np.outer(sizes, sizes) - np.diag(sizes * (sizes + 1) // 2)
        return ordered + ordered.T - np.diag(ordered.diagonal()), possible

    def by_network(self) -> Results | None:
        """For each pair of networks, the `selected` edges and, if the model is dense, the `largest`."""
        if not (self.regions and self.regions.networks):
            return None
        names, group_of = self.regions.groups()
        pictured = self.pictured()

        def shown(edges: Support) -> list[list[int | None]]:
            chosen, possible = edges.blocks(group_of)
            return np.where(possible >= _FEWEST_EDGES, chosen, np.array(None)).tolist()

        return {
            "names": names,
            "edges": self.blocks(group_of)[1].tolist(),
            "selected": shown(self),
            "n_largest": len(pictured) if pictured.part_of else None,
            "largest": shown(pictured) if pictured.part_of else None,
        }


def _checked(weights: ArrayLike, n_features: int) -> NDArray[np.float64]:
    rows = np.atleast_2d(np.asarray(weights, dtype=np.float64))
    if rows.shape[1:] != (n_features,) or not np.isfinite(rows).all():
        raise InputError(
            f"The weights have shape {np.shape(weights)}, or a missing value. Give {n_features:,} finite "
            "numbers, or a row of them for each site, as in coef_."
        )
    return rows


def _counts(results: Results, selected: NDArray[np.int64]) -> dict[str, tuple[NDArray[np.int64], int]]:
    counts = {}
    if (refitted := results.get("selection_frequency")) and refitted["counts"]:
        counts["refits"] = np.array(refitted["counts"], dtype=np.int64)[selected], refitted["refits"]
    if (folds := results["model"].get("fold_counts")) is not None:
        counts["folds"] = np.array(folds, dtype=np.int64), results["search"]["folds"]
    return counts


def _ranks_and_signs(
    model: Results, selected: NDArray[np.int64]
) -> tuple[NDArray[np.int64] | None, NDArray[np.int64] | None]:
    if not model.get("largest"):
        return None, None
    places = np.searchsorted(selected, np.array(model["largest"]))
    ranks, signs = np.zeros((2, len(selected)), dtype=np.int64)
    ranks[places], signs[places] = np.arange(1, len(places) + 1), model["signs"] or 0
    return ranks, signs if model["signs"] else None


def edges_of(results: Results, weights: ArrayLike | None = None) -> tuple[Support, Regions]:
    support = Support.of(results, weights).pictured()
    if support.regions is None:
        raise Missing(f"The features cannot be drawn as edges. {why_no_atlas(results)}")
    return support, support.regions


def by_network(results: Results) -> Results:
    model = results["model"]
    found = model["by_network"] if "by_network" in model else Support.of(results).by_network()
    if not found:
        raise Missing(f"The features cannot be grouped by network. {why_no_atlas(results)}")
    return found


def why_no_atlas(results: Results) -> str:
    if "atlas" not in results:
        return "These results were stored without their atlas. Fit the study again to have it."
    if results["atlas"] and not results["atlas"]["centres"]:
        return "The study's atlas gives its regions no positions."
    if results["atlas"]:
        return "The study's atlas has another number of edges than the data have features."
    return "The study has no atlas."
