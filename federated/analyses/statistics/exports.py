"""The findings as CSV. An empty cell is a figure that could not be computed."""

from collections.abc import Iterator

import numpy as np

from federated.analyses.statistics.findings import Tests
from federated.analyses.statistics.results import StudyResult
from federated.data.tables.cells import csv_text
from federated.report.exports import csv_table, feature_columns


def tables(result: StudyResult) -> Iterator[tuple[str, bytes]]:
    if (found := result.findings) is None:
        return
    effect = "partial_r" if result.summary.cases is None else "cohens_d"
    every = np.arange(len(found.estimate))
    columns = feature_columns(every, result.feature_names, result.regions) | _figures(found, effect)
    if found.components is not None:
        number, p = np.full((2, len(every)), None)
        for place, component in enumerate(found.components):
            number[component.edges], p[component.edges] = place + 1, component.p
        columns |= {"component": number.tolist(), "p_component": p.tolist()}
    yield f"{result.summary.noun}s.csv", csv_table(columns)
    if found.networks:
        ends = {
            f"network_{end}": [csv_text(pair[i]) for pair in found.network_pairs]
            for i, end in enumerate("ab")
        }
        yield "networks.csv", csv_table(ends | _figures(found.networks, effect))
    if sites := found.site_estimates:
        columns = {"site": [csv_text(name) for name in sites for _ in found.plotted]}
        columns |= feature_columns(np.tile(found.plotted, len(sites)), result.feature_names, result.regions)
        for name in ("estimate", "standard_error"):
            columns[name] = _cells(np.concatenate([getattr(own, name) for own in sites.values()]))
        yield "sites.csv", csv_table(columns)


def _figures(tests: Tests, effect: str) -> dict[str, list]:
    spread = tests.heterogeneity
    figures = {
        **{
            name: getattr(tests, name)
            for name in ("subjects", "estimate", "standard_error", "t", "df", "p", "q")
        },
        "q_permuted": tests.q_permuted,
        "p_fwe": tests.p_fwe,
        effect: tests.effect,
        f"{effect}_low": tests.effect_low,
        f"{effect}_high": tests.effect_high,
        "sites": spread.sites,
        "cochran_q": spread.Q,
        "p_cochran_q": spread.p,
        "i2": spread.I2,
        "tau2": spread.tau2,
        "random_estimate": spread.estimate,
        "random_standard_error": spread.standard_error,
    }
    return {name: _cells(values) for name, values in figures.items() if values is not None}


def _cells(values: np.ndarray) -> list:
    return np.where(np.isnan(values), np.array(None), values).tolist()
