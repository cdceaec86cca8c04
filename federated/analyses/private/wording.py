"""The guarantee and the scores in plain words, for the approval, the terminal and the report."""

import math
from collections.abc import Iterator

import scipy

from federated.analyses.private.accounting import Budget
from federated.analyses.private.coordinator import Guarantee, PrivateResult
from federated.analyses.private.scores import NoisyScore
from federated.report.wording import counted

HIDDEN = "hidden by the noise"
_FALSE_ALARMS = 0.05


def guarantee(given: Guarantee) -> Iterator[str]:
    mu = Budget(given.epsilon, given.delta).mu
    found = float(scipy.special.ndtr(scipy.special.ndtri(_FALSE_ALARMS) + mu))
    yield (
        f"All that leaves the sites is differentially private for each person or group, with "
        f"ε = {given.epsilon:g} and δ = {given.delta:g}."
    )
    yield (
        "Someone who has a person's scan and diagnosis, and everybody else's, still cannot be sure whether "
        f"that person took part. A test that wrongly picks {100 * _FALSE_ALARMS:.0f} of 100 outsiders finds "
        f"at most {math.ceil(100 * found)} of 100 who did."
    )
    league = f"This holds even if the coordinator is in league with {counted(given.colluders, 'site')}"
    if given.epsilon_all_but_two > given.epsilon:
        yield f"{league} of {given.sites}. If all but two sites are, ε is {given.epsilon_all_but_two:.3g}."
    elif given.colluders:
        yield f"{league} of {given.sites}."


def interval(score: NoisyScore | None, digits: str = ".2f", unknown: str = HIDDEN) -> str:
    if score is None or score.value is None:
        return unknown
    return f"{score.value:{digits}} ({score.low:{digits}} to {score.high:{digits}})"


def headline(result: PrivateResult) -> str:
    return "concordance" if result.target else "AUC"


def scores(result: PrivateResult) -> Iterator[str]:
    auc = result.scores.within_site_auc
    task = "put people in the order of the target" if result.target else "tell cases from controls"
    yield f"The model has {'' if auc.low > 0.5 else 'not '}been shown to {task} within sites."
    hidden = f"{HIDDEN} (it could be anything from {auc.low:.2f} to {auc.high:.2f})"
    yield (
        f"Its within-site {headline(result)} is {interval(auc, unknown=hidden)}, where chance is 0.5. The "
        "95% interval allows for the sample and the noise, and the more noise there is, the more a score is "
        "drawn towards chance. Each person is scored by the model less what they added to it, which comes "
        "close to training again without them."
    )
    if tested := result.held_out:
        yield f"On about {tested.people:,} held-out people it is {interval(tested.within_site_auc)}."
    if result.target:
        yield (
            f"Its mean error is {interval(result.scores.mean_error, '.3g')}. That of guessing everybody's "
            f"mean is about {result.target.distance:.2g}."
        )
