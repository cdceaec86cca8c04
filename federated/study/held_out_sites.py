"""Simulated sites whose subjects are all held out. They take no part in training, and test the mean model."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from federated.data.cohort import Cohort
from federated.data.loading import load_cohort, screening_sums
from federated.data.provenance import TRAINED
from federated.errors import InputError, SiteError
from federated.results.fields import Results
from federated.site.setup import SiteSetup
from federated.validation.site.shared_people import leave_sample, take_matches


class HeldOutSites:
    def __init__(self, setups: Sequence[SiteSetup], training: Sequence[SiteSetup]) -> None:
        self.names = [setup.name for setup in setups]
        self._setups, self._training = setups, training
        self._cohorts: list[Cohort] = []

    def read(self) -> None:
        """Before training, so that a fault costs no time. They are screened as the others are."""
        self._cohorts = []
        for setup in self._setups:
            assert setup.files and setup.folder
            data, atlas = setup.files.data, setup.files.atlas
            totals = np.sum([screening_sums(data, each.name) for each in self._training], axis=0)
            cohort = load_cohort(data, atlas, setup.name, workspace=setup.folder, screening=totals)
            leave_sample(setup.folder, cohort, np.zeros(len(cohort.ids), dtype=bool))
            self._cohorts.append(replace(cohort, held_out=None))

    def leave_out_trained(self) -> None:
        """Once the sites' samples have been matched."""
        for place, (setup, cohort) in enumerate(zip(self._setups, self._cohorts, strict=True)):
            assert setup.folder
            self._cohorts[place] = cohort.without(take_matches(setup.folder, len(cohort.ids)), TRAINED)
            if not self._cohorts[place].ids:
                raise InputError(f"Everybody at site {setup.name!r} also trains at another. Leave it out.")

    def score(self, model_id: str) -> Results:
        from federated.analyses.linear.site.weights import SiteModel
        from federated.study.prediction import features_for
        from federated.study.scoring import Decided, score_decisions

        folder = self._training[0].folder
        mean = folder and SiteModel.load(folder / SiteModel.file_name(model_id)).mean_model()
        assert mean
        decided = [
            Decided(replace(setup, source=cohort), *mean.predict(features_for(mean, cohort, setup.name)))
            for setup, cohort in zip(self._setups, self._cohorts, strict=True)
        ]
        try:
            return score_decisions(decided, mean.outcome, model_id)
        except SiteError as error:  # a covariate whose categories are all rare there is only not described
            if not error.is_input_error:
                raise
            return score_decisions([each.without_covariates() for each in decided], mean.outcome, model_id)
