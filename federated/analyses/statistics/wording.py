"""The statistics in sentences, for the terminal and both pages. All is made from the shareable summary."""

from collections.abc import Iterator

from federated.analyses.statistics.regression import LEVEL
from federated.analyses.statistics.results import Discoveries, SharedSummary
from federated.report.wording import counted, listed


def effect_name(summary: SharedSummary) -> str:
    return "Partial r" if summary.cases is None else "Cohen's d"


def directions(summary: SharedSummary) -> tuple[str, str]:
    """What a negative effect means, and a positive one."""
    if summary.cases is None:
        return "Falling with the outcome", "Rising with the outcome"
    return "Lower in cases", "Higher in cases"


def p_value(p: float) -> str:
    return f"{p:.1e}" if p < 0.00095 else f"{p:.3f}"


def cohort_lines(summary: SharedSummary) -> Iterator[str]:
    about, cases = "about " * summary.is_rounded, ""
    if summary.cases is not None:
        cases = f" ({about}{summary.cases:,} cases)" if summary.cases else " (few of them cases)"
    yield f"{about}{summary.subjects:,} subjects{cases} at {counted(summary.sites, 'site')}.".capitalize()
    if summary.left_out is not None:
        count = f"About {summary.left_out:,}" if summary.left_out else "A few"
        yield f"{count} more were left out, since they lack a covariate or are also at another site."
    yield summary.outcome
    yield f"Adjusted for {listed(['site', *summary.covariates])}."


def finding_lines(summary: SharedSummary) -> Iterator[str]:
    yield _significant(summary.features, f"{summary.noun}s", summary)
    if summary.networks:
        yield _significant(summary.networks, f"pairs of {summary.group_noun}s", summary)
    if summary.components is not None:
        found = [
            f"{counted(edges, 'edge')} (p = {p_value(p)})" for edges, p in summary.components if p <= LEVEL
        ]
        yield (
            f"The network-based statistic at |t| > {summary.threshold:g} finds "
            + (
                f"{'a component' if len(found) == 1 else 'components'} of {listed(found)}."
                if found
                else "nothing."
            )
        )
    if (tally := summary.features).median_i2 is not None:
        yield (
            f"The sites' own estimates differ for {counted(tally.heterogeneous, summary.noun)} (Q, at the "
            f"same false discovery rate). The median I² is {tally.median_i2:.0%}."
        )
    if summary.dependent:
        yield "Some subjects are related or were scanned again, and the p-values allow for that."
    if summary.permutations < summary.permutations_asked:
        yield (
            f"There were fewer permutations than the {summary.permutations_asked:,} asked for. A consortium "
            "runs no more than it has subjects, since many more would expose them."
        )
    if 0 < summary.permutations < 1 / LEVEL - 1:
        yield f"With so few permutations, no family-wise p can reach {LEVEL}."


def _significant(tally: Discoveries, nouns: str, summary: SharedSummary) -> str:
    text = f"Of {tally.tested:,} {nouns}, {tally.by_fdr:,} passed at a false discovery rate of {LEVEL:.0%}."
    if tally.by_fdr:
        check = "Permutations confirm" if summary.permutations else "Approximate permutations confirm"
        text += f" {check} {tally.by_both_fdrs:,} of them."
    if tally.by_fwe is not None:
        text += f" At a family-wise error of {LEVEL:.0%}, {tally.by_fwe:,} passed."
    return text


def methods(summary: SharedSummary) -> list[str]:
    """Paragraphs."""
    paragraphs = (_model(summary), _inference(summary), _permutations(summary))
    return [text for sentences in paragraphs if (text := " ".join(sentences))]


def _model(summary: SharedSummary) -> Iterator[str]:
    is_known = summary.noun == "edge" and summary.measure not in ("features", "matrix")
    measure = f" ({summary.measure.replace('_', ' ').replace('fisher', 'Fisher')})" * is_known
    terms = listed(["the outcome" if summary.cases is None else "diagnosis", *summary.covariates])
    yield f"Each {summary.noun}{measure} was regressed on {terms}, with an offset for each site."
    yield "The least-squares fit was computed from sums over sites, and equals the fit to the pooled rows."
    yield "Subjects who lacked a covariate were left out, as were any held-out subjects."
    if summary.noun == "edge":
        yield "A subject with a flat region was left out of that region's edges."
    if summary.has_wider_gaps:
        yield "So were a few others at the same site, so that no sum singled anybody out."
    if summary.networks:
        yield f"The same model was fitted to the mean edge of each pair of {summary.group_noun}s."
        if summary.group_noun == "area":
            yield "The atlas names no networks, so regions were grouped by hemisphere and from front to back."


def _inference(summary: SharedSummary) -> Iterator[str]:
    if summary.cases is None:
        yield "Effects are partial correlations, with Fisher's 95% intervals."
    else:
        yield "Cohen's d is the adjusted difference, cases less controls, over the residuals' deviation."
        yield "Its 95% interval is from the large-sample variance."
    if summary.dependent:
        yield "Standard errors were cluster-robust, with each family or person as a cluster."
        yield "Their degrees of freedom were Satterthwaite's."
    yield "Tests were two-sided, and the false discovery rate was controlled as by Benjamini and Hochberg."
    yield "Each site also fitted the model alone."
    yield "Those estimates gave Cochran's Q, I², and DerSimonian and Laird's τ² and random-effects estimate."


def _permutations(summary: SharedSummary) -> Iterator[str]:
    if not summary.permutations:
        yield "A discovery was confirmed if it also passed with p taken from a gamma distribution."
        yield "That had the variance and skewness of the statistic under permutations within sites."
        return
    is_capped = summary.permutations < summary.permutations_asked
    count = "as many permutations as subjects" if is_capped else counted(summary.permutations, "permutation")
    yield f"Family-wise error was controlled by the largest statistic over {count}."
    yield "The outcome's residuals given the covariates were shuffled within sites."
    yield "Families and repeat scans were kept whole."
    yield "A discovery was confirmed if it also passed with p taken from all the permuted statistics."
    if summary.components is not None:
        yield (
            "The network-based statistic counted the edges, of either sign, in each connected set with "
            f"|t| > {summary.threshold:g}. Its p-value is for the set, and not for any one edge."
        )
