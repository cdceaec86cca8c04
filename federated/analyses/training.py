"""The course of a classifier's study, from open cohorts to a saved and scored model."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

from federated.coordinator.cohorts import Cohorts
from federated.coordinator.federation import Federation
from federated.participants.coordinator import describe
from federated.progress import Progress, no_progress
from federated.results.fields import (
    PARTS,
    Confounds,
    FinalModel,
    Intervals,
    PermutationTest,
    Results,
    SearchSummary,
    SelectionFrequency,
    SiteResults,
    n_selected,
    scored_parts,
    selects_nearly_all,
)
from federated.validation.coordinator.performance import add_performance, keep_predictions
from federated.validation.coordinator.scores import Scored, held_out_scores, membership_auc
from federated.validation.plan import Plan
from federated.validation.scores import binomial_p


@dataclass
class Validation:
    """All that is found before the final fit."""

    estimate: Intervals | None = None
    search: SearchSummary | None = None
    cross_validation: Scored | None = None
    permutation_test: PermutationTest | None = None
    leave_site_out: Scored | None = None
    selection_frequency: SelectionFrequency | None = None


@dataclass
class Training(ABC):
    """`run` takes the steps in order, and each classifier fills them in."""

    federation: Federation
    plan: Plan

    @abstractmethod
    def on_covariates(self, n_covariates: int) -> "Training":
        """The same kind of model on the covariates alone, with the same folds."""

    @abstractmethod
    def validate(self, progress: Progress, baseline: Intervals | None) -> Validation:
        """Cross-validate, if the plan has folds. `baseline` is the covariates' estimate."""

    @abstractmethod
    def fit_baseline(self) -> None:
        """Fit all training subjects, so that the held-out ones can be scored. Nothing is saved."""

    @abstractmethod
    def fit_and_save(self) -> FinalModel: ...

    def test(self, baseline: Intervals | None) -> Scored:
        return held_out_scores(self.federation, self.plan.outcome, baseline)

    def run(self, cohorts: Cohorts, progress: Progress) -> Results:
        has_held_out, confounds = cohorts.counts.held_out > 0, None
        if cohorts.n_covariates and (self.plan.folds or has_held_out):
            confounds = self._confounds(cohorts.n_covariates, has_held_out)
        found = self.validate(progress, confounds["estimate"] if confounds else None)
        progress("Fitting the final model", 0, 1)
        model = self.fit_and_save()
        held_out = self.test(confounds["held_out"] if confounds else None) if has_held_out else None
        progress("Fitting the final model", 1, 1)
        validated, tested, left_out = (
            scored or (None, {}) for scored in (found.cross_validation, held_out, found.leave_site_out)
        )
        sites = [
            SiteResults(
                name=name,
                cohort=cohort,
                cross_validation=validated[1].get(name),
                held_out=tested[1].get(name),
                leave_site_out=left_out[1].get(name),
            )
            for name, cohort in cohorts.sites.items()
        ]
        chosen = [(found.search or SearchSummary()).get("best_cell", 0)] * self.plan.folds
        results = Results(
            cohort=cohorts.overall(),
            interval_method="score",
            estimate=found.estimate,
            confounds=confounds,
            permutation_test=found.permutation_test,
            cross_validation=validated[0],
            held_out=tested[0],
            leave_site_out=left_out[0],
            sites=sites,
            search=found.search,
            model=model,
            selection_frequency=found.selection_frequency,
            membership_auc=membership_auc(self.federation, chosen) if chosen or has_held_out else None,
        )
        if (
            cohorts.measure or cohorts.n_covariates or scored_parts(results)
        ):  # a plain fit has nothing to tell
            results["participants"] = describe(self.federation, cohorts, self.plan.outcome)
            slope = add_performance(self.federation, cohorts, self.plan.outcome, results)
            if cohorts.measure:  # whose sites have files, and so folders
                keep_predictions(self.federation, results, slope)
        return meaningful(results)

    def _confounds(self, n_covariates: int, has_held_out: bool) -> Confounds:
        alone = self.on_covariates(n_covariates)
        estimate, held_out = alone.validate(no_progress, None).estimate, None
        if has_held_out:
            alone.fit_baseline()
            held_out = held_out_scores(self.federation, self.plan.outcome, is_baseline=True)[0]["intervals"]
        return {"covariates": n_covariates, "estimate": estimate, "held_out": held_out}


def meaningful(results: Results) -> Results:
    """Sets to None each figure that this study leaves without a meaning."""
    count, cohort = n_selected(results["model"]), results["cohort"]
    has_stability = count and not selects_nearly_all(count, cohort["features"])
    holders: list[Results | SiteResults] = [results, *results["sites"]]
    for scores in filter(None, (holder.get(part) for holder in holders for part in PARTS)):
        if "stability" in scores and not has_stability:
            scores["stability"] = None
        if scores.get("binomial_p") is not None:
            majority = round((scores["baseline"]["accuracy"] or 0) * scores["subjects"])
            if binomial_p(majority, scores["subjects"]) <= 0.05:  # a test that guessing passes is none
                scores["binomial_p"] = None
    on_edge = results["search"].get("on_edge", {}) if results["search"] else {}
    if count == cohort["features"] and on_edge.get("lam") == "least":  # it can select no more
        del on_edge["lam"]
    if cohort["sites"] == 1:
        on_edge.pop("mu", None)
    return results
