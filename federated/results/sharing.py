"""The one step from a study's restricted results to those that may be shared.

docs/privacy/protocol.md says what it leaves out, and benchmarks/membership.py measures what remains.
"""

from collections.abc import Callable, Collection
from typing import Any

from federated.analyses import analysis_of
from federated.outcomes import Outcome, outcome_of
from federated.participants.sharing import shareable_participants
from federated.protocol.counts import CohortCounts
from federated.results.fields import BY_POLICY, PARTS, Results, Stored, is_restricted, min_count
from federated.validation.sharing import STEPS, in_steps, rounded, shareable_performance

_COUNTS = (*CohortCounts._fields, "cases", "class_sizes", "confusion")
# These would give a rounded count back. The curve with sites mixed has a flat end for a site with one class.
_EXACT = ("correct", "subjects_in_auc", "binomial_p", "roc")
_SHARES_OF_A_CLASS = ("mean_sensitivity", "sensitivity", "specificity", "balanced_score", "within_site_roc")


def models_of(results: Stored) -> list[Results]:
    """A fit's own results, or those of each model that a comparison ran."""
    return (
        [entry["results"] for entry in results["models"] if entry["results"]]
        if "models" in results
        else [results]
    )


def each_model(results: Stored, change: Callable[[Stored], Results]) -> Stored:
    if "models" not in results:
        return change(results)
    return results | {
        "models": [e | {"results": e["results"] and change(e["results"])} for e in results["models"]]
    }


def shareable(results: Stored) -> Stored:
    """Of a fit or of a comparison. It holds nothing about one feature, and no small count of a class."""
    if not is_restricted(results):
        return results
    shared = (
        each_model(results, shareable)
        if "models" in results
        else analysis_of(results).shareable_fields(results)
    )
    shared.pop("settings_digest", None)  # of the counts too, which could be tried one by one
    if any(model.get("rounded") for model in models_of(shared)):
        shared.pop("sent", None)  # which shows the sites that withheld of their own accord, and why
    if "unused_sites" in shared and not results["privacy"].get("site_figures", True):
        shared["unused_sites"] = dict.fromkeys(results["unused_sites"])
    return shared | {"restricted": False}


def without_small_counts(results: Stored) -> Stored:
    """No withheld site's figures follow from these, nor from their difference with another study's.

    More sites are withheld, until all of them together are safe to tell; and totals that include any of
    them are rounded, with every score from which a total could be worked out again.
    """
    if "rounded" in results or "cohort" not in results:
        return results
    least, sites = min_count(results), results["sites"]
    withheld = {"cohort": _to_withhold(results, "cohort", least, ())}
    for part in filter(results.get, PARTS):
        withheld[part] = _to_withhold(results, part, least, withheld["cohort"])
    # One reason for all, or it would single out the site with the small class.
    reason = {"withheld": f"to protect a count below {least}, there or at another site"}
    found = results | {
        "rounded": [part for part, names in withheld.items() if names],
        "sites": [
            site
            | {
                part: reason
                for part, names in withheld.items()
                if site["name"] in names and site[part].get("withheld") != BY_POLICY
            }
            for site in sites
        ],
    }
    for part in found["rounded"]:
        found |= _Rounding(results[part], least, outcome_of(results)).of(found, part)
    return found | _descriptions(results, found, least)


def _descriptions(whole: Stored, shown: Stored, least: int) -> Stored:
    """Those that must be as coarse as the counts and scores that are `shown`."""
    sizes, found = outcome_of(whole).class_sizes, dict[str, Any]()
    if "table" in (participants := whole.get("participants", {})):
        sites = {
            site["name"]: sizes(own) for site in shown["sites"] if "withheld" not in (own := site["cohort"])
        }
        found["participants"] = shareable_participants(
            participants,
            sizes(whole["cohort"]),
            sites,
            max(least, participants["min_count"]),
            shown["rounded"],
        )
    if "performance" in whole:
        found["performance"] = {
            part: shareable_performance(each, sizes(shown[part]), least, part in shown["rounded"])
            for part, each in whole["performance"].items()
        }
    if apart := whole.get("held_out_sites"):
        found["held_out_sites"] = without_small_counts(apart)
    return found


def _to_withhold(results: Stored, part: str, least: int, already: Collection[str]) -> set[str]:
    """The names of the sites whose figures are left out. Empty if the total holds none of theirs."""

    sizes = outcome_of(results).class_sizes
    total, names = results[part], {site["name"] for site in results["sites"]}
    shown = {
        site["name"]: own
        for site in results["sites"]
        if "withheld" not in (own := site[part]) and site["name"] not in already and min(sizes(own)) >= least
    }
    while shown:
        rest = [
            whole - sum(parts) for whole, *parts in zip(*map(sizes, (total, *shown.values())), strict=True)
        ]
        if not any(rest):  # any other site had too few subjects to score, and added nothing
            return set()
        if total.get("sites_scored", len(names)) - len(shown) > 1 and min(rest) >= least:
            break
        del shown[min(shown, key=lambda name: shown[name]["subjects"])]
    return names - set(shown) if total["subjects"] else set()


class _Rounding:
    """A share of n subjects, in steps of at least 1/n, can take any value whatever n is."""

    def __init__(self, totals: Stored, least: int, outcome: Outcome) -> None:
        self._least, self._keys = least, [score.key for score in outcome.scores]
        self._has_shares = bool(outcome.classes(totals))
        subjects, cases = self._count(totals["subjects"]), self._count(totals.get("cases", 0))
        # From the rounded counts, so that the steps tell no more than they do.
        self._subjects = max(subjects - least, 1)
        self._smaller_class = min(cases - least, subjects - cases - 2 * least)
        if "class_sizes" in totals:
            self._smaller_class = self._count(min(totals["class_sizes"])) - least

    def of(self, results: Stored, part: str) -> Stored:
        """The fields that are figures of the subjects of `part`."""
        if part == "cohort":
            counts = {key: self._figures(n, key) for key, n in results[part].items() if key in _COUNTS}
            return {part: results[part] | counts}
        changes = {part: self._figures(results[part])}
        key = "estimate" if part == "cross_validation" else part
        if (confounds := results.get("confounds")) and key in confounds:
            changes["confounds"] = confounds | {key: self._figures(confounds[key])}
        if part == "cross_validation":
            changes["estimate"] = self._figures(results["estimate"])
            if "cells" in (search := results["search"]):
                changes["search"] = search | {"cells": list(map(self._cell, search["cells"]))}
            if test := results.get("permutation_test"):
                observed = self._figures(test[self._keys[0]])
                changes["permutation_test"] = test | {self._keys[0]: observed}
            if "blocks" in results:
                changes["blocks"] = list(map(self._block, results["blocks"]))
        return changes

    def _block(self, block: Stored) -> Stored:
        changes = {key: self._figures(block[key]) for key in ("alone", "without", "adds") if key in block}
        if search := block.get("search"):
            changes["search"] = search | {"cells": list(map(self._cell, search["cells"]))}
        return block | changes

    def _count(self, count: int) -> int:
        return rounded(count, self._least)

    def _cell(self, cell: Stored) -> Stored:
        """Among many AUCs their common denominator would show, as it does not in one."""
        return cell | {
            key: in_steps(cell[key], 1 / self._subjects) if self._has_shares else self._figures(cell[key])
            for key in self._keys
        }

    def _figures(self, value: Any, *keys: str) -> Any:
        """`keys` lead to the value, the nearest first."""
        if isinstance(value, dict):
            return {key: self._figures(item, key, *keys) for key, item in value.items()}
        key = keys[0] if keys else ""
        if value is None or key in _EXACT:
            return None
        if key in _SHARES_OF_A_CLASS:
            is_enough = self._smaller_class * STEPS[-1] >= 1
            return in_steps(value, 1 / self._smaller_class) if is_enough else None
        if isinstance(value, list):
            return [self._figures(item, *keys) for item in value]
        if not isinstance(value, float):
            return self._count(value) if key in _COUNTS else value
        if not self._has_shares:
            return float(f"{value:.3g}")
        # A baseline is a count of the classes, so it is as coarse as they are.
        subjects = self._least if "baseline" in keys else 1 if "accuracy" in keys else 0
        return in_steps(value, subjects / self._subjects)
