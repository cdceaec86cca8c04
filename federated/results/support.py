"""The features that the final model selects, what is known of each, and the regions that they join."""

import math
import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from federated.atlas.images import NO_NETWORK
from federated.errors import InputError
from federated.features.edges import edge_ends, regions_of
from federated.results.fields import ByNetwork, FinalModel, Results, selects_nearly_all

_DENSE, _PICTURED = 0.25, 0.1  # shares of all features
_FEWEST_EDGES = 10  # in a pair of networks whose count is shared; of fewer, it would point to single edges
IN_RESTRICTED = "Single features are only in the restricted results, which are in the folder restricted/."
MOST_GROUPS = 20  # that a figure can label and tell apart by colour
_DEPTHS = ("front", "middle", "back")
_CUTS = (0, -50)  # MNI y in mm: the anterior commissure, and about the back of the corpus callosum
_PLACES = [f"{side} {depth}" for side in ("Left", "Right") for depth in _DEPTHS]


class Missing(InputError):
    """The results do not hold what was asked for. The text says why, in words that a page can show."""


@dataclass(frozen=True, eq=False)
class Regions:
    names: list[str]  # the atlas's; or else its label numbers; or else their places, from 0
    centres: NDArray[np.float64] | None
    networks: list[str] | None  # the atlas's, or else where each region lies
    group_noun: str  # "network" only if the atlas names them

    def __len__(self) -> int:
        return len(self.names)

    def describe(self, region: int) -> str:
        """With its centre, since an atlas can give several regions one name."""
        return f"{self.names[region]} {self.centre(region)}".rstrip()

    def centre(self, region: int) -> str:
        if self.centres is None:
            return ""
        # A browser may break a line after a hyphen, but not after a minus sign.
        return f"({','.join(str(round(mm)) for mm in self.centres[region])})".replace("-", "−")

    def groups(self) -> tuple[list[str], NDArray[np.intp]]:
        """The networks' names in order, and each region's place in them. The smallest may share one."""
        networks = self.networks or ["All regions"] * len(self)
        sizes = Counter(networks)
        kept = sizes if len(sizes) <= MOST_GROUPS else dict(sizes.most_common(MOST_GROUPS - 1))
        names = sorted(kept, key=_order)
        place = {name: index for index, name in enumerate(names)}
        others = [f"{len(sizes) - len(kept)} others"] * (len(kept) < len(sizes))
        return names + others, np.array([place.get(name, len(names)) for name in networks])


def study_regions(results: Results) -> Regions | None:
    return regions_for(results["cohort"]["features"], results["cohort"].get("measure"), results.get("atlas"))


def regions_for(n_features: int, measure: str | None, atlas: Mapping[str, Any] | None) -> Regions | None:
    """None if the features are not known to be edges. `atlas` is as results hold it."""
    if (count := regions_of(n_features)) is None:
        return None
    if not atlas or len(atlas["centres"] or atlas["names"] or atlas["labels"]) != count:
        is_edges = measure not in (None, "", "features", "blocks")
        return Regions([str(index) for index in range(count)], None, None, "group") if is_edges else None
    centres = atlas["centres"] and np.array(atlas["centres"], dtype=np.float64).reshape(count, 3)
    names = [str(name) for name in atlas["names"] or atlas["labels"] or range(count)]
    if atlas["networks"]:
        return Regions(names, centres, [str(name) or NO_NETWORK for name in atlas["networks"]], "network")
    if centres is None:
        return Regions(names, None, None, "group")
    places = len(_DEPTHS) * (centres[:, 0] >= 0) + np.digitize(centres[:, 1], _CUTS)
    return Regions(names, centres, [_PLACES[place] for place in places], "group")


def _order(name: str) -> tuple[int, str]:
    """2 comes before 10, and regions of no network come last."""
    rank = _PLACES.index(name) if name in _PLACES else len(_PLACES) + (name == NO_NETWORK)
    return rank, re.sub(r"\d+", lambda digits: digits[0].zfill(12), name.casefold())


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
        model, n_features = results["model"], results["cohort"]["features"]
        if "selected" not in model:
            raise Missing("This kind of model uses every feature, and selects none.")
        if model["selected"] is None and weights is None:
            raise Missing(IN_RESTRICTED)
        rows = None if weights is None else _checked(weights, n_features)
        selected = np.array(model["selected"] or (), dtype=np.int64)
        if rows is not None and model["selected"] is None:
            selected = np.flatnonzero(np.any(rows, axis=0))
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
        return edge_ends(self.selected)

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

    def by_network(self) -> ByNetwork | None:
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
    if (folds := results["model"].get("fold_counts")) is not None and results["search"]:
        counts["folds"] = np.array(folds, dtype=np.int64), results["search"]["folds"]
    return counts


def _ranks_and_signs(
    model: FinalModel, selected: NDArray[np.int64]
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


def by_network(results: Results) -> ByNetwork:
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
