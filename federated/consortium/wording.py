"""A study in the words that a site's administrator approves."""

import json
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from typing import Any

from federated.analyses.linear.objective.model import Model
from federated.consortium.fingerprints import spoken
from federated.consortium.proposal import Proposal
from federated.errors import InputError, by_reason
from federated.report.wording import counted
from federated.site.privacy.policy import GP, Approved, NotAllowed, Policy

_CONSENTS = ("plain_sums", "leave_out")  # the settings without which a site refuses a sum
_COUPLINGS = {
    "gp": "Each site fits its own Gaussian process, and only a few hyperparameters are learnt together.",
    "multitask": "Each site gets weights of its own, and all select the same features.",
    "separate": "Each site trains by itself, and only the scores are combined.",
    "pooled": "All sites train one set of weights.",
    "shared": "Each site gets weights of its own, which are pulled towards the sites' mean.",
}


def what_is_computed(proposal: Proposal) -> Iterator[str]:
    study, own, atlas = proposal.study, proposal.work(), proposal.atlas
    source = f"the connections between {atlas.n_regions:,} regions" if atlas else "the sites' features"
    yield "What is computed"
    if study.compare is None:
        yield f"  A classifier that tells cases from controls by {source}."
        yield from (f"  {line}" for line in _how(own))
    else:
        compared = proposal.compared()
        yield f"  A comparison of {counted(len(compared), 'classifier')}, all on the same subjects and folds."
        yield f"  Each tells cases from controls by {source}."
        for _, group in groupby(compared.items(), lambda item: item[1].coupling):
            names, alike = zip(*group, strict=True)
            yield f"  {', '.join(names)}{_loss(alike[0])}"
            yield from (f"    {line}" for line in _how(alike[0]))
        if (name := study.model.name) not in compared or _loss(compared[name]) != _loss(own):
            yield f"  Outside the comparison, the coordinator may also fit {name}{_loss(own)}."
            yield from (f"    {line}" for line in _how(own))
    for table, values in study.terms().items():
        if isinstance(values, dict) and table != "compare":
            given = (f"{name} = {json.dumps(value)}" for name, value in values.items() if value is not None)
            yield f"  [{table}] {', '.join(given)}"
    yield "With whom"
    yield f"  The coordinator, and sites {', '.join(proposal.roster.keys())}."
    yield f"  Roster fingerprint: {spoken(proposal.roster.digest())}"


def _loss(work: Approved) -> str:
    model = work.model
    if not isinstance(model, Model):
        return ""
    return f", with the {model.loss} loss{' and balanced classes' * bool(model.class_weight)}"


def _how(work: Approved) -> Iterator[str]:
    plan = work.plan
    yield _COUPLINGS[work.coupling]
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


def _needs(setting: str, works: Iterable[Approved]) -> bool:
    """Whether a site that allows every sum but those of this setting would refuse any of them."""
    allowed: dict[str, Any] = {each: each != setting for each in _CONSENTS}
    try:
        for work in works:
            Policy(approved=work, **allowed).check_study()
    except NotAllowed:
        return True
    return False


def what_sites_must_allow(proposal: Proposal) -> Iterator[str]:
    own, compared = proposal.work(), proposal.compared()
    for setting in _CONSENTS:
        must = f"Before it approves, every site must set {setting} = true under [privacy] in its own file"
        if _needs(setting, [own]):
            yield f"{must}, or it cannot take part."
        elif names := [name for name, work in compared.items() if _needs(setting, [work])]:
            yield f"{must}, or these will not run: {', '.join(names)}."


def _refusals(policy: Policy, n_sites: int) -> dict[str, str]:
    """The compared models that the site will not serve, and why."""
    refusals = {}
    for name in policy.compared:
        try:
            policy.for_model(name, n_sites)
        except NotAllowed as error:
            refusals[name] = error.for_administrator
        except InputError as error:
            refusals[name] = str(error)
    return refusals


def what_is_refused(policy: Policy, n_sites: int) -> Iterator[str]:
    if refusals := _refusals(policy, n_sites):
        yield "What this site will refuse"
        yield "  These models will not run, and the others will. The coordinator will be told why."
        yield from (f"  {line}" for line in by_reason(refusals))


def what_leaves(policy: Policy, n_sites: int, covariates: Sequence[str]) -> Iterator[str]:
    """`policy` is the site's, bound to the study."""
    assert policy.approved
    refusals = _refusals(policy, n_sites)
    compared = [work for name, work in policy.compared.items() if name not in refusals]
    served = [policy.approved, *compared]
    has_gp, has_linear = (any((work.coupling == GP) == is_gp for work in served) for is_gp in (True, False))

    yield "What will leave this site"
    yield f"  Masked numbers, of which the coordinator sees only the total over all {n_sites} sites:"
    each_round = " or ".join(
        ["a number per feature"] * has_linear + ["a likelihood with its gradient"] * has_gp
    )
    yield f"  counts of subjects, sums for screening, scores, and {each_round} in each training round."
    if has_gp:
        yield "  For each fit of a Gaussian process, also the median distance between its subjects."
    yield "  The number of features, their measure, a digest of their names, and the cause of any error."
    if any(work.plan.preparation.may_rescale("features") for work in served):
        yield "  If the features are ready-made: the names of their columns, unless one holds a subject's id,"
        yield "  and each one's squared deviations from this site's mean, masked, for scaling them."
    if covariates:
        yield f"  The names of the covariates' columns: {', '.join(covariates)}."
        yield f"  If in words, masked digests of values that {policy.min_count} subjects or more have."
    if _needs("plain_sums", served):
        yield "  Plain (not squared) sums of this site's data, also masked. Their totals give the sites' mean"
        yield "  model or features, and let whoever has a person's scan test whether it took part."
    if leaves_out := _needs("leave_out", served):
        yield "  Totals over all sites but one, from which a single site's share can be worked out:"
        yield "  its counts, its scores and the sums of its features."
    figures = "This site's own counts and scores"
    if policy.site_figures:
        yield f"  {figures}, where at least {policy.min_count} subjects are behind a figure."
    if policy.weights and has_linear:
        yield "  This site's own weights, if the coordinator asks for them."
    if len(compared) > 1:
        yield f"  Training and scoring are repeated for each of {len(compared)} models. Together their totals"
        yield "  tell more about the same subjects than one model's do."
    yield "What stays here"
    yield "  Every id, scan, diagnosis and prediction."
    if not (policy.site_figures or leaves_out):
        yield f"  {figures}."
    if has_gp:
        yield "  This site's Gaussian-process file, which holds its subjects' features."
    if has_linear and not policy.weights:
        yield "  This site's weights file."
