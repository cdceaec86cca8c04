"""A study in the words that a site's administrator approves."""

import json
from collections.abc import Iterator
from dataclasses import replace

from federated.consortium.fingerprints import spoken
from federated.consortium.proposal import Proposal
from federated.coordinator.plan import Plan
from federated.errors import InputError
from federated.settings.gp import SHARED_SETTINGS
from federated.site.policy import Policy

_COUPLINGS = {
    "gp": "Each site fits its own Gaussian process, and only a few hyperparameters are learnt together.",
    "multitask": "Each site gets weights of its own, and all select the same features.",
    "separate": "Each site trains by itself, and only the scores are combined.",
    "pooled": "All sites train one set of weights.",
    "shared": "Each site gets weights of its own, which are pulled towards the sites' mean.",
}


def what_is_computed(proposal: Proposal) -> Iterator[str]:
    study, plan, atlas = proposal.study, proposal.work().plan, proposal.atlas
    source = f"the connections between {atlas.n_regions:,} regions" if atlas else "the sites' features"
    yield "What is computed"
    yield f"  A classifier that tells cases from controls by {source}."
    if plan:
        yield f"  {_COUPLINGS[proposal.work().coupling]}"
        yield from (f"  {step}" for step in _steps(plan))
    for table, values in study.terms().items():
        if isinstance(values, dict):
            used = SHARED_SETTINGS.get(table, values) if study.model.classifier == "gp" else values
            given = (f"{k} = {json.dumps(v)}" for k, v in values.items() if k in used and v is not None)
            yield f"  [{table}] {', '.join(given)}"
    yield "With whom"
    yield f"  The coordinator, and sites {', '.join(proposal.roster.keys())}."
    yield f"  Roster fingerprint: {spoken(proposal.roster.digest())}"


def _steps(plan: Plan) -> Iterator[str]:
    if plan.preparation:
        yield "First the features are transformed, by statistics of all the sites' training subjects."
    if plan.folds and len(plan.cells) == 1:
        yield f"The model is scored by {plan.folds}-fold cross-validation."
    elif plan.folds:
        yield f"{len(plan.cells):,} settings are compared by {plan.folds}-fold cross-validation."
    if plan.permutations:
        yield f"That is repeated {plan.permutations:,} times, with the diagnoses shuffled within each site."
    if plan.refits:
        yield f"The chosen model is fitted {plan.refits:,} more times, each on half of the subjects."
    if plan.leave_site_out:
        yield "Each site in turn is left out of training, and the others' model is tested on it."


def what_leaves(policy: Policy, n_sites: int) -> Iterator[str]:
    """`policy` is the site's, with the study as `approved`."""

    def needs(without: Policy) -> bool:
        try:
            without.check_study()
        except InputError:
            return True
        return False

    yield "What will leave this site"
    yield f"  Masked numbers, of which the coordinator sees only the total over all {n_sites} sites:"
    is_gp = bool(policy.approved and policy.approved.gp)
    each_round = "a likelihood with its gradient" if is_gp else "a number per feature"
    yield f"  counts of subjects, sums for screening, scores, and {each_round} in each training round."
    if is_gp:
        yield "  For each fit, also the median distance between its subjects."
    yield "  The number of features, a digest of their names, and the cause of any error."
    if needs(replace(policy, plain_sums=False)):
        yield "  Plain (not squared) sums of this site's data, also masked. Their totals give the sites' mean"
        yield "  model or features, and let whoever has a person's scan test whether it took part."
    if leaves_out := needs(replace(policy, leave_out=False)):
        yield "  Totals over all sites but one, from which a single site's share can be worked out:"
        yield "  its counts, its scores and the sums of its features."
    figures = "This site's own counts and scores"
    if policy.site_figures:
        yield f"  {figures}, where at least {policy.min_count} subjects are behind a figure."
    if policy.weights and not is_gp:
        yield "  This site's own weights, if the coordinator asks for them."
    yield "What stays here"
    yield "  Every id, scan, diagnosis and prediction."
    if not (policy.site_figures or leaves_out):
        yield f"  {figures}."
    if is_gp:
        yield "  This site's model file, which holds its subjects' features."
    elif not policy.weights:
        yield "  This site's weights file."
