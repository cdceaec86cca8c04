"""The benchmark's test of who trained, on a simulated study."""

import numpy as np

from benchmarks import membership
from federated import MultisiteSVCCV
from federated.results.sharing import shareable
from federated.simulation import simulate


def test_the_restricted_results_tell_who_trained_and_the_shareable_ones_do_not():
    study = simulate(regions=50, sites=2, subjects=600, effect=0.02)
    y = np.where(study.labels, 1.0, -1.0)
    strata = np.unique(np.char.add(study.sites, y.astype(str)), return_inverse=True)[1]
    trained = membership.half(strata, seed=0)
    search = MultisiteSVCCV(coupling="pooled", lam=1e-4, gamma=0.1, cv=2, atlas=study.centres)
    whole = search.fit(study.features[trained], y[trained], study.sites[trained]).results_
    testers = membership.testers(study.features, y, strata, trained)

    def best(results):
        told = membership.disclosures(results).values()
        return max(membership.aucs(values, testers, strata, trained).max() for values in told)

    assert best(shareable(whole | {"privacy": {}})) < 0.6 < 0.68 < best(whole)
