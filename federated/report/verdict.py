"""Whether a model is better than guessing from the site, and than the covariates alone."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import NamedTuple

from federated.outcomes import Outcome, outcome_of
from federated.report.model import model_report
from federated.report.tables import calls_line
from federated.report.wording import listed, number, second_score, with_interval
from federated.results.fields import Estimate, Part, PermutationTest, Results, Scores, scored_parts
from federated.validation.intervals import difference

SIGNIFICANCE = 0.05
YES, NO, UNCLEAR, MIXED, UNTESTED = "Yes", "No", "Not clearly", "Mixed", "Not tested"
NOT_SCORED = "Not scored: there are no folds and no held-out subjects to score."

_MOST_NAMED = 4
_LOPSIDED = 0.35  # of the AUC's lead over chance; a well-placed threshold gives the balanced score about 0.7
_METHODS = {
    "bias_corrected": "cross-validated, and corrected for choosing the best of {cells:,} models",
    "cross_fitted": "cross-validated, with each fold's settings and weighting chosen from the other folds",
    "nested": "by nested cross-validation",
    "single_model": "cross-validated",
}
_WHERE = {
    "cross_validation": "In cross-validation",
    "held_out": "On the held-out set",
    "leave_site_out": "At a site that did not train",
}


@dataclass(frozen=True)
class Assessment:
    """One way of scoring the model."""

    outcome: Outcome
    part: Part
    scores: Scores
    headline: Estimate
    second: Estimate  # of the outcome's scores
    covariates: Estimate | None  # their own headline
    lead: Estimate | None  # over that
    is_apart: bool = False  # of sites that were held out whole

    @property
    def guessed(self) -> float | None:
        """The second score, of knowing only the site."""
        return self.scores["baseline"][self.outcome.scores[1].key]

    @property
    def where(self) -> str:
        return "At the held-out sites" if self.is_apart else _WHERE[self.part]

    @property
    def beats_chance(self) -> bool | None:
        value, low = self.headline["value"], self.headline["low"]
        return None if value is None or low is None else low > self.outcome.chance

    @property
    def beats_covariates(self) -> bool | None:
        return None if self.lead is None else self.beats_chance and (self.lead["low"] or 0) > 0

    @property
    def trails_covariates(self) -> bool:
        return self.lead is not None and (self.lead["high"] or 0) <= 0


class Finding(NamedTuple):
    question: str
    answer: str
    reasons: list[str]


def assessments(results: Results) -> list[Assessment]:
    found, confounds = [], results.get("confounds")
    headline, second = (score.key for score in outcome_of(results).scores[:2])
    for part, scores in scored_parts(results).items():
        estimate = scores.get("intervals") or results["estimate"] or {}
        baselines = (
            {"cross_validation": confounds["estimate"], "held_out": confounds["held_out"]}
            if confounds
            else {}
        )
        own, lead = estimate[headline], estimate.get("lead")
        alone = baseline[headline] if (baseline := baselines.get(part)) else None
        if not lead and alone and None not in (own["low"], alone["low"]):
            lead = difference(own, alone, correlation=0)  # format 1 did not pair them
        found.append(Assessment(outcome_of(results), part, scores, own, estimate[second], alone, lead))
    apart = results.get("held_out_sites")
    return found + [replace(each, is_apart=True) for each in (assessments(apart) if apart else ())]


def estimate_method(results: Results) -> str:
    assert results["estimate"] and results["search"]
    return _METHODS[results["estimate"]["method"]].format(cells=len(results["search"].get("cells", ())))


def permutation_line(test: PermutationTest) -> str:
    least = ", the least that so many can give" * _is_least(test)
    return f"Against {test['permutations']:,} shuffles within sites, p = {test['p']:.3g}{least}."


def against_chance(scored: Assessment) -> str:
    if scored.beats_chance is None:
        return f"not defined, since {scored.outcome.words.undefined}"
    return "better than chance" if scored.beats_chance else "not clearly better than chance"


def against_covariates(scored: Assessment) -> str:
    verdict = "the model does better" if scored.beats_covariates else "the model is not clearly better"
    if scored.trails_covariates:
        verdict = "the model does no better"
    alone, lead = (with_interval(entry) for entry in (scored.covariates, scored.lead) if entry)
    name = scored.outcome.scores[0].short
    return f"covariates alone give an {name} of {alone}, so the model's lead is {lead}: {verdict}."


def site_finding(results: Results) -> Finding:
    scores = assessments(results)
    outcomes, reasons = [scored.beats_chance for scored in scores], []
    for scored in scores:
        value = "" if scored.beats_chance is None else f"{with_interval(scored.headline)}: "
        reasons.append(
            f"{scored.where}, the {scored.outcome.scores[0].title} is {value}{against_chance(scored)}."
        )
    if test := results.get("permutation_test"):
        reasons.append(permutation_line(test))
        is_significant = test["p"] <= SIGNIFICANCE
        if is_significant or not _is_least(test):  # too few shuffles are no evidence against the model
            outcomes.append(is_significant)
    for scored in scores[:1]:
        own = results["held_out_sites"] if scored.is_apart else results
        reasons.append(_against_guessing(own, scored, len(scores) > 1))
        if results["model"].get("thresholds") and scored.scores.get("sensitivity") is not None:
            aim = "The threshold weighs the two classes equally, and does not aim at accuracy."
            reasons.append(f"{aim} {calls_line(own, scored.part, corrected=True)}")
    is_refuted = all(
        (s.headline["high"] or 0) <= s.outcome.chance for s in scores if s.beats_chance is not None
    )
    question = "Is it better than guessing from the site?"
    return Finding(question, _answer(outcomes, is_refuted), reasons or [NOT_SCORED])


def covariate_finding(results: Results) -> Finding:
    scores = [scored for scored in assessments(results) if scored.beats_covariates is not None]
    names, reasons = results["cohort"].get("covariates", ()), []
    if not (names or results.get("confounds")):
        what = "age, sex and motion"
        reasons.append("The study names no covariates, so such things may explain whatever the model finds.")
    else:
        what = listed(names) if 0 < len(names) <= _MOST_NAMED else "the covariates"
        reasons += [f"{scored.where}, the {against_covariates(scored)}" for scored in scores]
    is_refuted = all(scored.trails_covariates for scored in scores)
    answer = _answer((scored.beats_covariates for scored in scores), is_refuted)
    reasons = reasons or [f"There is no {outcome_of(results).scores[0].title} to compare."]
    return Finding(f"Is it better than {what} alone?", answer, reasons)


def added_finding(results: Results) -> Finding | None:
    """A model may trail the covariates and still add to them, or beat them and add nothing that is clear."""
    headline, reasons, gains = outcome_of(results).scores[0], [], []
    for part, performance in results.get("performance", {}).items():
        if found := performance.get("with_covariates"):
            gains.append(found["gain"])
            reasons.append(
                f"{_WHERE[part]}, the two together give an {headline.short} of "
                f"{with_interval(found['score'])}. The gain over the covariates alone is "
                f"{with_interval(found['gain'])}."
            )
    answer = _answer(
        ((gain["low"] or 0) > 0 for gain in gains), all((gain["high"] or 0) <= 0 for gain in gains)
    )
    return Finding("Does it add to the covariates?", answer, reasons) if gains else None


def findings(results: Results) -> list[Finding]:
    return list(filter(None, (site_finding(results), covariate_finding(results), added_finding(results))))


def cautions(results: Results) -> list[str]:
    """What must stand beside the verdict."""
    found = list(model_report(results).problems())
    for scored in () if results["model"].get("thresholds") else assessments(results)[:1]:
        balanced, auc = scored.scores.get("balanced_score"), scored.scores.get("within_site_auc") or 0.5
        if scored.beats_chance and balanced is not None and balanced - 0.5 < _LOPSIDED * (auc - 0.5):
            found.append(
                "The model ranks subjects better than it calls them: within a site it gives most the same "
                f"answer, and its balanced score is only {number(balanced)}. A search with the default "
                "criterion, class weights and intercept sets a threshold that avoids this."
            )
    return found


def _against_guessing(results: Results, scored: Assessment, says_where: bool) -> str:
    """A model can rank subjects well and still call them no better."""
    score, part = scored.outcome.scores[1], scored.part
    subject = f"{scored.where}, {score.title}" if says_where else score.heading
    relation = f"not clearly {'below' if score.is_error else 'above'}"
    low, high, guessed = scored.second["low"], scored.second["high"], scored.guessed
    if low is not None and high is not None and guessed is not None:
        relation = "above" if low > guessed else "below" if high < guessed else relation
    return (
        f"{subject} is {second_score(results, scored.second['value'], part)}, {relation} the "
        f"{second_score(results, guessed, part, '~')} of {scored.outcome.words.guessing}."
    )


def _answer(outcomes: Iterable[bool | None], is_refuted: bool) -> str:
    known = {outcome for outcome in outcomes if outcome is not None}
    if True in known:
        return MIXED if False in known else YES
    return UNTESTED if not known else NO if is_refuted else UNCLEAR


def _is_least(test: PermutationTest) -> bool:
    return test["p"] == 1 / (1 + test["permutations"])
