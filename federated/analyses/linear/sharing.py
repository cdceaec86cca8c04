"""What of a linear model may be shared. docs/privacy/protocol.md says why."""

from copy import deepcopy

from federated.analyses.linear.objective.couplings import COUPLINGS
from federated.outcomes import outcome_of
from federated.results.fields import Results
from federated.results.support import Support


def shareable_model(whole: Results) -> Results:
    """Even which features are selected shows who trained, to someone with other scans to compare."""
    support, results = Support.of(whole), whole.copy()
    results["model"] = model = whole["model"] | {
        "n_selected": len(support),
        "by_network": support.by_network(),
    }
    model["selected"] = model["fold_counts"] = model["largest"] = model["signs"] = None
    refitted = whole.get("selection_frequency")
    results["selection_frequency"] = refitted and refitted | {"counts": None}
    if "cohort" not in whole["rounded"]:
        return results
    # These would show how a withheld site's subjects are divided, such as all in one class.
    if last := model.get("objective"):  # which is a sum of the sites' shares, if little is selected
        model["trace"] = [
            [at, value and float(f"{value / last:.7g}")] for at, value in model.get("trace", ())
        ]
        model["objective"] = None
    if model["fit_intercept"] and not COUPLINGS[model["coupling"]].has_mean:
        # A site with one class has no weights, so sparsity is taken over the others.
        cohort, models = whole["cohort"], outcome_of(whole).n_models
        idle = (cohort.get("one_class_sites") or cohort.get("one_class_models") or 0) / models
        share = 1 - idle / cohort["sites"] or 1
        results["search"] = search = deepcopy(whole["search"])
        for fit in (model, *(search["cells"] if search else ())):
            fit["sparsity"] = min(1.0, float(f"{fit['sparsity'] / share:.3g}"))
    return results
