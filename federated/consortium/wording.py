"""A study in the words that a site's administrator approves."""

import json
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby

from federated.analyses.analysis import Analysis
from federated.consortium.proposal import Proposal
from federated.consortium.roster import Roster
from federated.errors import InputError, by_reason
from federated.protocol.fixed_point import FEWEST_SITES
from federated.report.wording import counted
from federated.site.operations import SITE_FIGURES
from federated.site.privacy.policy import WITHOUT_A_SITE, NotAllowed, Policy


def what_is_computed(proposal: Proposal) -> Iterator[str]:
    study, own, atlas = proposal.study, proposal.work(), proposal.atlas
    source = f"the connections between {atlas.n_regions:,} regions" if atlas else "the sites' features"
    source = f"blocks {', '.join(study.blocks)}" if study.blocks else source
    source = "the matrix logarithm of " * study.features.logarithm + source
    yield "What is computed"
    if study.compare is None:
        yield f"  {own.title}, from {source}."
        yield from (f"  {line}" for line in own.describe())
    else:
        compared = proposal.compared()
        yield f"  A comparison of {counted(len(compared), 'model')}, all on the same subjects and folds."
        yield f"  Each is fitted to {source}."
        for _, group in groupby(compared.items(), lambda item: next(item[1].describe())):
            names, (first, *_) = zip(*group, strict=True)
            yield f"  {', '.join(names)}{first.variant}"
            yield from (f"    {line}" for line in first.describe())
        if (name := study.model.name) not in compared or compared[name].variant != own.variant:
            yield f"  Outside the comparison, the coordinator may also fit {name}{own.variant}."
            yield from (f"    {line}" for line in own.describe())
    for table, values in study.terms().items():
        if isinstance(values, dict) and table != "compare":
            given = [f"{name} = {json.dumps(value)}" for name, value in values.items() if value is not None]
            if given:
                yield f"  [{table}] {', '.join(given)}"


def with_whom(sites: Iterable[str]) -> Iterator[str]:
    yield "With whom"
    yield f"  The coordinator, and sites {', '.join(sites)}."


def about_offer(name: str, sites: Sequence[str], roster: Roster) -> str:
    line = f"Study {name!r} is proposed for {', '.join(sites) or 'no site'}."
    if awaited := [site for site in sites if site not in roster.sites]:
        return f"{line} It can be approved once these have joined: {', '.join(awaited)}."
    return line if len(sites) >= FEWEST_SITES else f"{line} It needs {FEWEST_SITES} sites."


def if_a_site_leaves(analysis: Analysis, n_sites: int) -> Iterator[str]:
    if n_sites > FEWEST_SITES:
        yield (
            f"The others can start the study again without it, if at least {FEWEST_SITES} remain and each "
            "names it in `federated site drop`. The site that left is not asked."
        )
    else:
        yield f"This study then ends, since it needs {FEWEST_SITES} sites. A later one may lack that site."
    if analysis.is_private:
        yield (
            "The new run draws new noise, and is charged again in the ledger of each site that remains. The "
            "guarantee of the site that left still holds, whatever the coordinator subtracts."
        )
    else:
        yield (
            "The coordinator can subtract the new totals from those that it had already. That reveals the "
            "counts and sums of the site that left, whatever its [privacy] says: this site's own, if it is "
            "the one. So does any later study that the others approve without it."
        )


def _needs(analysis: Analysis) -> list[str]:
    """The settings without which a site refuses one of its sums."""
    return [each.consent for each in analysis.outputs() if not each.is_release and each.consent != "always"]


def what_sites_must_allow(proposal: Proposal) -> Iterator[str]:
    own, compared = proposal.work(), proposal.compared()
    for setting in dict.fromkeys(need for each in (own, *compared.values()) for need in _needs(each)):
        must = f"Before it approves, every site must set {setting} = true under [privacy] in its own file"
        if setting in _needs(own):
            yield f"{must}, or it cannot take part."
        else:
            names = [name for name, each in compared.items() if setting in _needs(each)]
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
    outputs = dict.fromkeys(output for analysis in served for output in analysis.outputs())
    allowed = [output for output in outputs if policy.allows(output)]

    yield "What will leave this site"
    for is_release, heading in (
        (False, f"Every sum is masked, so the coordinator sees only its total over all {n_sites} sites."),
        (True, "These are about this site alone, as is the cause of any error."),
    ):
        yield f"  {heading}"
        yield from (f"    {each.title}. {each.holds}" for each in allowed if each.is_release == is_release)
    if not policy.approved.is_private:
        if covariates:
            yield f"  The covariates are {', '.join(covariates)}."
        yield f"  Here min_count is {policy.min_count}."
    if len(compared) > 1:
        yield f"  Training and scoring are repeated for each of {len(compared)} models. Together their totals"
        yield "  tell more about the same subjects than one model's do."
    yield "What stays here"
    yield "  Every id, scan, diagnosis and prediction."
    for output in outputs:
        if output not in allowed and not (output == SITE_FIGURES and WITHOUT_A_SITE in outputs):
            yield f"  {output.title}."
    yield from (f"  {kept}" for kept in dict.fromkeys(analysis.keeps for analysis in served) if kept)
