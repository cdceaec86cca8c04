"""Whether the intervals of the report's rates, Brier score, subgroups and sites hold the truth."""

import numpy as np
import pandas as pd
from sklearn.metrics import brier_score_loss, precision_score, recall_score, roc_auc_score

from benchmarks.setting import SEED, Setting, header, row
from federated import MultisiteSVCCV
from federated.report.site_intervals import heterogeneity, site_intervals

FEATURES, SITES, SHARES = 40, 4, np.array([0.3, 0.4, 0.5, 0.6])


def people(count: int, effect: float, rng: np.random.Generator) -> tuple[np.ndarray, pd.DataFrame]:
    """Sites differ in their share of cases, and not in the effect. Cases are older."""
    sites = np.arange(count) % SITES
    y = rng.random(count) < SHARES[sites]
    table = {"y": y, "site": sites, "age": rng.normal(22 + 3 * y, 6), "sex": rng.choice(["F", "M"], count)}
    return rng.normal(effect * y[:, None] * (np.arange(FEATURES) < 10)), pd.DataFrame(table)


def within_sites(table: pd.DataFrame) -> float:
    return float(np.mean([roc_auc_score(own.y, own.p) for _, own in table.groupby("site")]))


def one_study(subjects: int, effect: float, run: int) -> dict[str, float]:
    """For each figure, whether its interval holds the final model's value on 8,000 others."""
    rng = np.random.default_rng([SEED, subjects, run])
    (X, table), (new, truth) = people(subjects, effect, rng), people(8000, effect, rng)
    coupling = {"coupling": "shared", "mu": 1} if run % 2 else {}
    search = MultisiteSVCCV(lam=[0, 0.03], gamma=[0.03, 1], loss="logistic", random_state=run, **coupling)
    results = search.fit(X, table.y, sites=table.site, covariates=table[["age", "sex"]]).results_
    truth["p"], called = search.predict_proba(new, truth.site)[:, 1], search.predict(new, truth.site)
    found, women = results["performance"]["cross_validation"], truth.sex == "F"
    female = next(group for group in found["subgroups"] if group["name"] == "Female")
    pairs = {
        "sensitivity": (found["rates"]["sensitivity"], recall_score(truth.y, called)),
        "predictive value": (found["rates"]["positive_predictive_value"], precision_score(truth.y, called)),
        "Brier score": (found["calibration"]["brier"], brier_score_loss(truth.y, truth.p)),
        "women's AUC": (female["score"], within_sites(truth[women])),
        "a site's AUC": (
            site_intervals(results, "cross_validation")["1"],
            within_sites(truth[truth.site == 1]),
        ),
    }
    differ = heterogeneity(results, "cross_validation")
    return {name: each["low"] <= true <= each["high"] for name, (each, true) in pairs.items()} | {
        "said to add": found["with_covariates"]["gain"]["low"] > 0,
        "sites said to differ": differ is not None and differ.p <= 0.05,
    }


def report_intervals(setting: Setting) -> None:
    """Coverage of the 95% intervals beyond the headline's; about 2 minutes in full"""
    runs = 100 if setting.full else 2
    for place, effect in enumerate((0, 0.4)):
        shares = pd.DataFrame([one_study(300, effect, run) for run in range(runs)]).mean()
        if not place:
            header(f"{runs} simulations of 300 subjects each", "effect", *shares.index)
        row(effect, *(f"{share:.1%}" for share in shares))
