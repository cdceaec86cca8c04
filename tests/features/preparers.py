"""Sites that only prepare features, so that the tests can look at the result."""

from functools import partial

import numpy as np

from federated.data.cohort import Cohort
from federated.features.coordinator.preparation import prepare
from federated.features.site.preparation import Preparer


def unlabelled(features, covariates=None, **others):
    ids = tuple(map(str, range(len(features))))
    return Cohort(ids, features, labels=None, covariates=covariates, **others)


def training_rows(subjects, split):
    """Split k leaves out every fourth subject from the kth; split 0 leaves out nobody."""
    return np.arange(subjects) % 4 != split - 1


class Preparers:
    def __init__(self, cohorts, min_count=1, sits_out=None):
        self.sites = [
            Preparer(cohort, partial(training_rows, len(cohort.ids)), min_count) for cohort in cohorts
        ]
        self.n_sites, self.sits_out = len(cohorts) - (sits_out is not None), sits_out
        self.passes, self.terms = 0, []

    def total(self, request):
        self.passes += request.preparation.HasField("logarithms")
        terms = [site.handle(request.preparation, k == self.sits_out) for k, site in enumerate(self.sites)]
        self.terms.append(terms)
        return [np.sum(arrays, axis=0) for arrays in zip(*terms, strict=True)]

    def prepare(self, preparation, split=0):
        prepare(self, preparation, split)
        return [site.features for site in self.sites]
