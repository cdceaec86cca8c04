"""The regions that a study's edges join, and the groups that they are shown in."""

import re
from collections import Counter
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from federated.atlas.images import NO_NETWORK
from federated.features.edges import regions_of
from federated.report.wording import Results

MOST_GROUPS = 20  # that a figure can label and tell apart by colour
_DEPTHS = ("front", "middle", "back")
_CUTS = (0, -50)  # MNI y in mm: the anterior commissure, and about the back of the corpus callosum
_PLACES = [f"{side} {depth}" for side in ("Left", "Right") for depth in _DEPTHS]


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
        if self.centres is None:
            return self.names[region]
        return f"{self.names[region]} ({','.join(str(round(mm)) for mm in self.centres[region])})"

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
    """None if the features are not known to be edges."""
    count, atlas = regions_of(results["cohort"]["features"]), results.get("atlas")
    if count is None:
        return None
    if not atlas or len(atlas["centres"] or atlas["names"] or atlas["labels"]) != count:
        is_edges = results["cohort"].get("measure") not in (None, "", "features")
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
