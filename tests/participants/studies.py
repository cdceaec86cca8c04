"""A study of one table with covariates and a reason to leave people out, and the same table in pandas."""

import numpy as np
import pandas as pd

STUDY = """engine = "local"
[data]
subjects = "table.csv"
id = "id"
site = "site"
{outcome}
kind = "features"
columns = "f*"
covariates = ["age", "sex", "scanner"]
keep = {{ motion = {{ max = 0.8 }} }}
{data}
[model]
{model}
"""
CLASSES = 'label = "dx"\ncase = "ASD"\ncontrol = "TD"'
MODEL = 'coupling = "shared"\nloss = "logistic"\nlam = 0\ngamma = [0.01, 10]\nmu = 1\n[validation]\nfolds = 3'


def subjects(seed=0, effect=0.5, **sites):
    """Each of `sites` is its number of subjects. Cases are older, and move more."""
    rng, site = np.random.default_rng(seed), np.repeat(list(sites), list(sites.values()))
    n, is_case = len(site), rng.random(len(site)) < 0.45
    columns = {
        "id": [f"person{row}" for row in range(n)],
        "site": site,
        "dx": np.where(is_case, "ASD", "TD"),
        "age": (rng.uniform(6, 35, n) + 3 * is_case).round(1),
        "sex": rng.choice(["M", "F"], n, p=[0.6, 0.4]),
        "scanner": rng.choice(["Siemens", "GE", "Philips"], n),
        "motion": (rng.random(n) + 0.1 * is_case).round(3),
        "set": rng.choice(["train", "test"], n, p=[0.75, 0.25]),
    }
    return pd.DataFrame(
        columns | {f"f{j}": rng.normal(effect * is_case * (j < 6), size=n) for j in range(20)}
    )


def write(folder, table, data="", model=MODEL, outcome=CLASSES):
    table.to_csv(folder / "table.csv", index=False)
    (folder / "study.toml").write_text(STUDY.format(outcome=outcome, data=data, model=model))
    return folder / "study.toml"


def predictions(out, table):
    """Every site's own file, beside the table."""
    return pd.concat(map(pd.read_csv, sorted(out.glob("sites/*/predictions-*.csv")))).merge(table, on="id")
