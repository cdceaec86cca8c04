"""Small seeded studies of a number, whose sites differ greatly in their means."""

import csv
from functools import cache
from types import SimpleNamespace

import numpy as np

from federated.simulation import simulate
from federated.simulation.files import write_study


@cache
def scores(seed=0, subjects=150, sites=3, signal=1.0):
    """`y` is like an IQ: the features explain a share of signal² / (1 + signal²) within sites."""
    data, rng = simulate(regions=10, sites=sites, subjects=subjects, seed=seed), np.random.default_rng(seed)
    site_of = np.unique(data.sites, return_inverse=True)[1]
    true = data.features[:, ::9] @ rng.choice([-1, 1], 5)
    true -= (np.bincount(site_of, true) / np.bincount(site_of))[site_of]
    y = 100 + 60 * site_of + 10 * (signal * true / true.std() + rng.normal(size=subjects))
    return SimpleNamespace(X=data.features, y=y, sites=data.sites, simulated=data)


def about_site_means(values, sites):
    return values - np.array([values[sites == site].mean() for site in sites])


def add_columns(table, **columns):
    with table.open(newline="") as file:
        rows = list(csv.reader(file))
    with table.open("w", newline="") as file:
        added = [columns, *zip(*columns.values(), strict=True)]
        csv.writer(file).writerows([*row, *more] for row, more in zip(rows, added, strict=True))


def write(folder, data, outcome='target = "iq"', rest=""):
    """Returns the study file. Its table has a column `iq`, and one of `age` that is a little like it."""
    path = write_study(data.simulated, folder)
    age = data.y / 50 + np.random.default_rng(0).normal(size=len(data.y))
    add_columns(folder / "subjects.csv", iq=data.y, age=age)
    path.write_text(
        'engine = "local"\natlas = "nodes.csv"\n[data]\nsubjects = "subjects.csv"\nid = "id"\nsite = "site"\n'
        f'files = "matrices/{{id}}.npy"\nkind = "correlation"\n{outcome}\n{rest}'
    )
    return path
