"""A study of one table, whose sites have the sizes that a test needs."""

import numpy as np

STUDY = """engine = "local"
[data]
subjects = "table.csv"
id = "id"
site = "site"
label = "group"
case = ["ASD", "PDD"]
control = "TD"
kind = "features"
columns = "f*"
{data}
[model]
{model}
"""


def write_table_study(folder, model="lam = 1e-5\ngamma = 0.1", data="", **sites):
    """Each of `sites` is its subjects and its cases. Every third subject has set = test."""
    rng, lines = np.random.default_rng(0), ["id,site,group,set,f0,f1,f2,f3,f4"]
    for site, (subjects, cases) in sites.items():
        for number in range(subjects):
            values = rng.normal(0.5 * (number < cases), size=5)
            cells = [
                f"{site}{number}",
                site,
                "ASD" if number < cases else "TD",
                "test" if number % 3 == 0 else "train",
            ]
            lines.append(",".join([*cells, *map(str, values)]))
    (folder / "table.csv").write_text("\n".join(lines))
    (folder / "study.toml").write_text(STUDY.format(data=data, model=model))
    return folder / "study.toml"
