"""Whether a model is better than guessing from the site, and than the covariates alone."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

from federated.report.tables import calls_line
from federated.report.wording import Results, listed, number, scored_parts, share, with_interval
from federated.study.convergence import convergence_problems
from federated.validation.intervals import difference

CHANCE = 0.5  # the within-site AUC of knowing only the site
SIGNIFICANCE = 0.05
YES, NO, UNCLEAR, MIXED, UNTESTED = "Yes", "No", "Not clearly", "Mixed", "Not tested"
NOT_SCORED = "Not scored: there are no folds and no held-out subjects to score."
NO_AUC = "not defined, since no site had cases and controls to compare"

_MOST_NAMED = 4
_LOPSIDED = 0.35  # of the AUC's lead over chance; a well-placed threshold gives the balanced score about 0.7
_METHODS = {
    "bias_corrected": "cross-validated, and corrected for choosing the best of {cells:,} models",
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
    """One way of scoring the model. Each estimate has a `value`, a `low` and a `high`."""

    part: str
    auc: Results
    accuracy: Results
    majority: float | None
    covariates: Results | None  # their own AUC
    lead: Results | None  # over that

    @property
    def where(self) -> str:
        return _WHERE[self.part]

    @property
    def beats_chance(self) -> bool | None:
        return None if self.auc["value"] is None or self.auc["low"] is None else self.auc["low"] > CHANCE

    @property
    def beats_covariates(self) -> bool | None:
        return None if self.lead is None else self.beats_chance and self.lead["low"] > 0

    @property
    def trails_covariates(self) -> bool:
        return self.lead is not None and self.lead["high"] <= 0


class Finding(NamedTuple):
    question: str
    answer: str
    reasons: list[str]


def assessments(results: Results) -> list[Assessment]:
    found = []
    for part in scored_parts(results):
        is_folds = part == "cross_validation"
        estimate = results["estimate"] if is_folds else results[part]["intervals"]
        alone = (results.get("confounds") or {}).get("estimate" if is_folds else part)
        auc, majority = estimate["within_site_auc"], results[part]["baseline"]["accuracy"]
        alone, lead = alone and alone["within_site_auc"], estimate.get("lead")
        if not lead and alone and None not in (auc["low"], alone["low"]):
            lead = difference(auc, alone, correlation=0)  # format 1 did not pair them
        found.append(Assessment(part, auc, estimate["accuracy"], majority, alone, lead))
    return found


def estimate_method(results: Results) -> str:
    return _METHODS[results["estimate"]["method"]].format(cells=len(results["search"].get("cells", ())))


def permutation_line(test: Results) -> str:
    least = ", the least that so many can give" * _is_least(test)
    return f"Against {test['permutations']:,} shuffles within sites, p = {test['p']:.3g}{least}."


def against_chance(scored: Assessment) -> str:
    if scored.beats_chance is None:
        return NO_AUC
    return "better than chance" if scored.beats_chance else "not clearly better than chance"


def against_covariates(scored: Assessment) -> str:
    verdict = "the model does better" if scored.beats_covariates else "the model is not clearly better"
    if scored.trails_covariates:
        verdict = "the model does no better"
    alone, lead = (with_interval(entry or {}) for entry in (scored.covariates, scored.lead))
    return f"covariates alone give an AUC of {alone}, so the model's lead is {lead}: {verdict}."


def site_finding(results: Results) -> Finding:
    scores = assessments(results)
    outcomes, reasons = [scored.beats_chance for scored in scores], []
    for scored in scores:
        value = "" if scored.beats_chance is None else f"{with_interval(scored.auc)}: "
        reasons.append(f"{scored.where}, the within-site AUC is {value}{against_chance(scored)}.")
    if test := results.get("permutation_test"):
        reasons.append(permutation_line(test))
        is_significant = test["p"] <= SIGNIFICANCE
        if is_significant or not _is_least(test):  # too few shuffles are no evidence against the model
            outcomes.append(is_significant)
    for scored in scores[:1]:
        reasons.append(_against_majority(results, scored, len(scores) > 1))
        if results["model"].get("thresholds") and results[scored.part]["sensitivity"] is not None:
            aim = "The threshold weighs the two classes equally, and does not aim at accuracy."
            reasons.append(f"{aim} {calls_line(results, scored.part)}")
    is_refuted = all(s.auc["high"] <= CHANCE for s in scores if s.beats_chance is not None)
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
    reasons = reasons or ["There is no within-site AUC to compare."]
    return Finding(f"Is it better than {what} alone?", answer, reasons)


def cautions(results: Results) -> list[str]:
    """What must stand beside the verdict."""
    found = convergence_problems(results)
    for scored in () if results["model"].get("thresholds") else assessments(results)[:1]:
        balanced, auc = (results[scored.part][name] for name in ("balanced_score", "within_site_auc"))
        if scored.beats_chance and balanced is not None and balanced - CHANCE < _LOPSIDED * (auc - CHANCE):
            found.append(
                "The model ranks subjects better than it calls them: within a site it gives most the same "
                f"answer, and its balanced score is only {number(balanced)}. A search with the default "
                "criterion, class weights and intercept sets a threshold that avoids this."
            )
    return found


def _against_majority(results: Results, scored: Assessment, says_where: bool) -> str:
    """A model can rank subjects well and still call them no better."""
    subject, relation = f"{scored.where}, accuracy" if says_where else "Accuracy", "not clearly above"
    if scored.accuracy["low"] is not None and scored.majority is not None:
        is_above, is_below = (
            scored.accuracy["low"] > scored.majority,
            scored.accuracy["high"] < scored.majority,
        )
        relation = "above" if is_above else "below" if is_below else relation
    accuracy = share(results, scored.accuracy["value"], scored.part)
    return (
        f"{subject} is {accuracy}, {relation} the {share(results, scored.majority, scored.part, '~')} of "
        "calling everybody their site's larger class."
    )


def _answer(outcomes: Iterable[bool | None], is_refuted: bool) -> str:
    known = {outcome for outcome in outcomes if outcome is not None}
    if True in known:
        return MIXED if False in known else YES
    return UNTESTED if not known else NO if is_refuted else UNCLEAR


def _is_least(test: Results) -> bool:
    return test["p"] == 1 / (1 + test["permutations"])
