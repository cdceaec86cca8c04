"""Seeded rows, and what statsmodels makes of them."""

import numpy as np
import pandas as pd
from statsmodels.regression.linear_model import OLS


def rows(seed=0, sizes=(30, 45, 60, 25), columns=36):
    """Features, two groups, sites and covariates, which all depend on each other."""
    rng = np.random.default_rng(seed)
    site = np.repeat(np.arange(len(sizes)), sizes)
    age = rng.normal(30 + 4 * site, 6)
    y = (rng.random(len(site)) < 0.2 + age / 150).astype(int)
    X = rng.normal(size=(len(site), columns)) + 3 * rng.normal(size=(len(sizes), columns))[site]
    X += np.outer(age / 20, rng.normal(size=columns))
    X[:, :6] += y[:, None] * (0.5 + site[:, None] / 4)
    return X, y, site, pd.DataFrame({"age": age, "sex": rng.choice(["F", "M"], len(site))})


def fit(column, y, sites, covariates=None, **options):
    """The outcome's coefficient is the first."""
    table = pd.DataFrame(covariates, index=range(len(y))).assign(site=pd.Categorical(sites))
    used = ~np.isnan(column) & table.notna().all(axis=1).to_numpy()
    design = np.column_stack([y, pd.get_dummies(table, dtype=float)])[used]
    design = design[:, design.any(axis=0)]
    scaled = design / np.linalg.norm(design, axis=0)
    ranks = [np.linalg.matrix_rank(scaled[:, : place + 1]) for place in range(design.shape[1])]
    return OLS(column[used].astype(float), design[:, np.diff(ranks, prepend=0) > 0]).fit(**options)


def assert_matches(found, X, y, sites, covariates, columns=None):
    columns = np.arange(X.shape[1]) if columns is None else columns
    fits = [fit(X[:, j], y, sites, covariates) for j in columns]
    expected = {
        "estimate": [each.params[0] for each in fits],
        "standard_error": [each.bse[0] for each in fits],
        "t": [each.tvalues[0] for each in fits],
        "p": [each.pvalues[0] for each in fits],
        "df": [each.df_resid for each in fits],
        "subjects": [each.nobs for each in fits],
    }
    for name, values in expected.items():
        np.testing.assert_allclose(getattr(found, name)[columns], values, rtol=1e-6, err_msg=name)
    return fits
