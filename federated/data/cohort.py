"""One site's subjects, ready for training."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from itertools import compress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from federated.data.provenance import Provenance, Rule
from federated.features.transform import Rows
from federated.outcomes import Outcome, TwoClasses


@dataclass(frozen=True)
class Cohort:
    """Row i of every field is the same subject."""

    ids: tuple[str, ...]
    features: NDArray[np.floating]  # subjects × edges, finite, C order
    labels: np.ndarray  # the targets of `outcome`, such as +1 for a case; for prediction, 0 if unknown
    groups: NDArray[np.intp] | None = None  # equal codes stay together in every fold and resample
    held_out: NDArray[np.bool_] | None = None  # the test set, where the subject table marks one
    covariates: NDArray[np.float64] | None = None  # subjects × columns; NaN where a value is missing
    # How far tangent features move each subject's correlations towards the identity. None if that is unknown.
    shrinkage: NDArray[np.float64] | None = None

    # Facts about the whole cohort, which name no subject.
    outcome: Outcome = field(default_factory=TwoClasses)
    excluded: Mapping[str, int] = field(default_factory=dict)  # rows of the subject table left out, by reason
    provenance: Provenance = field(default_factory=Provenance)
    without_target: tuple[int, ...] = ()  # rows; only when loaded for prediction
    with_flat_regions: int = 0  # subjects kept although a region has no signal; its edges are 0
    # A digest of the names that the files give their regions or features, in order. Sites whose digests
    # differ must not be combined. Empty, and so no conflict, when the order is the atlas's or is unnamed.
    names_digest: str = ""
    connectivity: str = "correlation"
    covariates_in_words: tuple[int, ...] = ()  # the columns that hold text or categories
    covariate_names: tuple[str, ...] = ()
    categories: NDArray[np.int64] | None = None  # as `covariates`: each category's digest, or else 0
    feature_names: tuple[str, ...] = ()  # if the features are the columns of tables
    names_hold_ids: bool = False  # so that they must stay at the site
    # The same subjects with each block's features, by name. `features` then has those side by side, and
    # `shrinkage` a column for each.
    blocks: Mapping[str, "Cohort"] = field(default_factory=dict)

    def without(self, rows: NDArray[np.bool_], rule: Rule) -> "Cohort":
        """With these subjects left out by that rule."""
        arrays: dict[str, Any] = {k: v[~rows] for k, v in vars(self).items() if isinstance(v, np.ndarray)}
        before = self.provenance
        provenance = replace(
            before,
            rules=(*before.rules, rule),
            excluded=(*before.excluded, *((rule.reason, target) for target in self.labels[rows].tolist())),
            volumes=tuple(compress(before.volumes, ~rows)),
        )
        arrays["blocks"] = {name: block.without(rows, rule) for name, block in self.blocks.items()}
        return replace(self, ids=tuple(compress(self.ids, ~rows)), provenance=provenance, **arrays)

    @property
    def has_target(self) -> NDArray[np.bool_]:
        """For prediction. The labels cannot tell, since a target that is a number may be 0."""
        return ~np.isin(np.arange(len(self.ids)), self.without_target)

    @property
    def public_names(self) -> tuple[str, ...]:
        return () if self.names_hold_ids else self.feature_names

    @property
    def rows(self) -> Rows:
        """All that learnt features may depend on."""
        return Rows(**{each.name: getattr(self, each.name) for each in fields(Rows)})
