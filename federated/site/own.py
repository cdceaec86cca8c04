"""A site's own results, for its own page. They are written into its folder, and no message holds them.

They are those of a study of this site alone, so the coordinator's code works them out, here in the site's
process. The site's settings for what may leave do not apply to them.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from federated.coordinator.cohorts import Cohorts, schemas_of
from federated.coordinator.federation import Federation
from federated.data.cohort import Cohort
from federated.features.coordinator.columns import code_covariates
from federated.outcomes import Outcome
from federated.participants.coordinator import describe
from federated.protocol.counts import CohortCounts
from federated.results import folder as results
from federated.results.fields import Stored
from federated.results.own import OwnWeights, write_own
from federated.results.support import regions_for
from federated.site.privacy.policy import Policy
from federated.site.setup import classes_of

if TYPE_CHECKING:
    from federated.site.site import Site
    from federated.validation.site.evaluation import Evaluation

_PICTURED, _FEWEST, _MOST = 0.05, 30, 1000  # a share of the features, within these numbers


def keep_own(site: "Site", own: Stored) -> None:
    assert site.setup.folder
    compared = (name for name, each in site.policy.compared.items() if each is site.approved)
    write_own(own, site.setup.folder, next(compared, None))


class Alone:
    """The site's subjects as a study of their own. It is also the engine of that study's `federation`."""

    def __init__(self, site: "Site", cohort: Cohort, evaluation: "Evaluation | None" = None) -> None:
        policy = Policy(site.policy.min_count, site_figures=True, plain_sums=True, simulated=True)
        setup = replace(site.setup, policy=policy, identity=None, folder=None, audit=None, ledger=None)
        self._site, self.names = type(site)(setup), (site.name,)
        self._site.enrolment.cohort = cohort
        if evaluation:
            self._site.enrolment.evaluation = evaluation
        self.federation = federation = Federation(self)
        coding = code_covariates(federation, schemas_of(federation))
        training = cohort.labels[self._site.evaluation.trains]
        figures = cohort.outcome.cohort_figures(cohort.outcome.cohort_sums(training))
        self.cohorts = Cohorts(
            cohort.features.shape[1],
            CohortCounts(len(training), len(cohort.labels) - len(training), 0, cohort.with_flat_regions),
            {site.name: {"subjects": len(training), **figures}},
            len(coding.columns),
            coding.names,
            setup.measure,
            covariate_columns=coding.columns,
            figures=figures,
        )

    def exchange(self, request: bytes | Sequence[bytes]) -> list[bytes]:
        return [self._site.answer(request if isinstance(request, bytes) else request[0])]

    def described(self, outcome: Outcome, model_id: str = "") -> Stored:
        """The part of the results that says who took part."""
        files = self._site.setup.files
        cohort = self.cohorts.overall() | outcome.describe() | {"classes": files and classes_of(files.data)}
        return {
            **dict.fromkeys(("estimate", "search", "confounds")),
            "model": {"id": model_id},
            "privacy": {},
            "sites": [{"name": self.names[0], "cohort": cohort}],
            "cohort": cohort,
            "participants": describe(self.federation, self.cohorts, outcome),
        }


def largest_weights(
    site: "Site", cohort: Cohort, weights: np.ndarray, *, per_deviation: bool = True, measure: str = ""
) -> list[OwnWeights]:
    """Of each block and, if `weights` has rows, each class. Features that are not edges may differ in their
    units, so their weights are given `per_deviation` of the feature. `measure` replaces that of the files.
    """
    files, found, start = site.setup.files, [], 0
    assert files
    classes = cohort.outcome.describe().get("class_names", [""])
    for block, own in (cohort.blocks or {"": cohort}).items():
        source, width = files.blocks.get(block, files), own.features.shape[1]
        atlas, kind = results.atlas_fields(source.atlas), measure or source.measure
        is_scaled = per_deviation and regions_for(width, kind, atlas) is None
        rows = np.atleast_2d(weights)[:, start : start + width] * (own.features.std(0) if is_scaled else 1)
        count, start = min(max(math.ceil(_PICTURED * width), _FEWEST), _MOST), start + width
        for name, row in zip(classes, rows, strict=True):
            largest = np.argsort(-np.abs(row), kind="stable")[: min(count, np.count_nonzero(row))]
            found.append(
                OwnWeights(
                    block=block,
                    of_class=name,
                    features=width,
                    measure=kind,
                    atlas=atlas,
                    names=list(own.feature_names),
                    nonzero=int(np.count_nonzero(row)),
                    largest=largest.tolist(),
                    values=row[largest].tolist(),
                    per_deviation=is_scaled,
                )
            )
    return found
