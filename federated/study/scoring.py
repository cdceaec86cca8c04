"""Scoring a saved model on subjects who are on this machine: whole sites that are held out, or any others."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from federated.coordinator.cohorts import Cohorts, schemas_of
from federated.coordinator.federation import Federation
from federated.engines.local import LocalEngine
from federated.features.coordinator.columns import code_covariates
from federated.outcomes import Outcome
from federated.participants.coordinator import describe
from federated.protocol.counts import CohortCounts
from federated.results.fields import BY_POLICY, Results
from federated.site.setup import SiteSetup
from federated.validation.coordinator.performance import add_performance, keep_predictions
from federated.validation.coordinator.scores import held_out_scores
from federated.validation.layout import FINAL


class Decided(NamedTuple):
    setup: SiteSetup  # whose source is a cohort, with nobody held out
    decisions: np.ndarray
    probabilities: np.ndarray | None

    def without_covariates(self) -> "Decided":
        none: Any = {"covariates": None, "categories": None, "covariate_names": (), "covariates_in_words": ()}
        return self._replace(setup=replace(self.setup, source=replace(self.setup.source, **none)))


def score_decisions(decided: Sequence[Decided], outcome: Outcome, model_id: str = "") -> Results:
    """As the results of a study whose cohort is all held out, so that the figures come from the same code."""
    with LocalEngine([each.setup for each in decided]) as engine:
        federation, sites = Federation(engine), engine.sites
        columns = code_covariates(federation, schemas_of(federation)).columns
        cohorts = Cohorts(0, CohortCounts(0, 0, 0, 0), {}, len(columns), covariate_columns=columns)
        participants = describe(federation, cohorts, outcome)
        for site, (_, decisions, probabilities) in zip(sites, decided, strict=True):
            site.evaluation.trains[:] = False
            site.evaluation.record(FINAL, np.zeros(0, np.uint8), decisions)
            site.evaluation.record_probabilities(FINAL, probabilities)
        overall, by_site = held_out_scores(federation, outcome)
        whole = outcome.figures_of(np.concatenate([site.cohort.labels for site in sites]))
        own = [
            outcome.figures_of(site.cohort.labels) if site.policy.site_figures else {"withheld": BY_POLICY}
            for site in sites
        ]
        results: Any = {
            **dict.fromkeys(("estimate", "search", "confounds")),
            "cohort": {**outcome.describe(), "sites": len(sites), "held_out": 0, **whole},
            "participants": participants,
            "held_out": overall,
            "model": {"id": model_id},
            "sites": [
                {"name": name, "cohort": cohort, "held_out": by_site[name]}
                for name, cohort in zip(engine.names, own, strict=True)
            ],
        }
        slope = add_performance(federation, cohorts, outcome, results)
        if model_id:
            keep_predictions(federation, results, slope)
    return results
