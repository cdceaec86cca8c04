import pytest

from federated import MultisiteSVCCV
from federated.cli.summary import print_summary
from federated.report.verdict import cautions, covariate_finding, site_finding
from federated.simulation import simulate


def auc(low, high):
    return {"value": None if low is None else (low + high) / 2, "low": low, "high": high}


@pytest.mark.parametrize(
    ("folds", "held_out", "covariates", "answers", "said"),
    [
        ((0.7, 0.8), (0.65, 0.9), 0.6, ("Yes", "Yes"), "the model does better"),
        ((0.61, 0.8), (0.61, 0.8), 0.6, ("Yes", "Not clearly"), "the model is not clearly better"),
        ((0.55, 0.8), (0.51, 0.9), 0.6, ("Yes", "Not clearly"), "the model is not clearly better"),
        ((0.7, 0.8), (0.45, 0.9), 0.6, ("Mixed", "Mixed"), "not clearly better than chance"),
        ((0.5, 0.8), (None, None), 0.6, ("Not clearly", "Not clearly"), "not defined"),
        ((0.45, 0.6), (0.45, 0.6), 0.4, ("Not clearly", "Not clearly"), "the model is not clearly better"),
        ((0.55, 0.6), (0.52, 0.65), 0.75, ("Yes", "No"), "the model does no better"),
        ((0.5, 0.5), (0.5, 0.5), 0.65, ("No", "No"), "the model does no better"),
        ((None, None), (None, None), 0.6, ("Not tested", "Not tested"), "not defined"),
    ],
)
def test_the_page_and_the_terminal_agree(results_of, capsys, folds, held_out, covariates, answers, said):
    results = results_of("gp")
    results["estimate"]["within_site_auc"] = auc(*folds)
    results["held_out"]["intervals"]["within_site_auc"] = auc(*held_out)
    for scored in (results["estimate"], results["held_out"]["intervals"]):
        del scored["lead"]  # which is then worked out from the two intervals, as for format 1
    for part in ("estimate", "held_out"):
        results["confounds"][part]["within_site_auc"] = auc(covariates - 0.1, covariates + 0.1)
    findings = site_finding(results), covariate_finding(results)
    assert tuple(finding.answer for finding in findings) == answers
    assert said in " ".join(reason for finding in findings for reason in finding.reasons)
    print_summary(results)
    assert said in " ".join(capsys.readouterr().out.split())


@pytest.mark.parametrize(
    ("lead", "answer"), [((0.01, 0.03), "Yes"), ((-0.01, 0.03), "Not clearly"), ((-0.03, -0.01), "No")]
)
def test_the_paired_interval_decides_against_the_covariates(results_of, lead, answer):
    results = results_of("gp")
    for scored in (results["estimate"], results["held_out"]["intervals"]):
        scored |= {"within_site_auc": auc(0.6, 0.8), "lead": auc(*lead)}
    assert covariate_finding(results).answer == answer


@pytest.mark.parametrize(
    ("permutations", "p", "answer"),
    [(99, 0.01, "Yes"), (99, 0.2, "Mixed"), (9, 0.1, "Yes"), (9, 0.3, "Mixed")],
)
def test_a_permutation_test_counts_unless_it_had_too_few_shuffles_to_pass(
    results_of, permutations, p, answer
):
    results = results_of("withheld") | {"permutation_test": {"permutations": permutations, "p": p}}
    results["estimate"]["within_site_auc"] = auc(0.6, 0.7)
    assert site_finding(results).answer == answer


@pytest.mark.parametrize("settings", [{"criterion": "accuracy"}, {}])
def test_a_model_that_calls_everybody_the_same_is_warned_of_and_the_remedy_works(settings):
    study = simulate(regions=12, sites=3, subjects=240, effect=0.1)
    search = MultisiteSVCCV(lam=1e-4, gamma=100, cv=3, **settings).fit(
        study.features, study.labels, study.sites
    )
    calls = search.predict(study.features, study.sites)
    answers = {len(set(calls[study.sites == site])) for site in search.sites_}
    assert site_finding(search.results_).answer == "Yes" and answers == ({1} if settings else {2})
    assert ["same answer" in text for text in cautions(search.results_)] == ([True] if settings else [])
