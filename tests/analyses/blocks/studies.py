"""Small seeded studies of three blocks: a connectome, a table in mixed units, and a table of noise."""

from functools import cache
from types import SimpleNamespace

import numpy as np

from federated.simulation import simulate
from federated.simulation.files import write_study
from tests.outcomes.studies import add_columns

EDGES, VOLUMES, NOISE = slice(0, 45), slice(45, 53), slice(53, 83)
COLUMNS = {"edges": EDGES, "volumes": VOLUMES, "noise": NOISE}
DIAGNOSIS = 'label = "diagnosis"\ncase = "case"\ncontrol = "control"'
SUBJECTS = f'[data]\nsubjects = "subjects.csv"\nid = "id"\nsite = "site"\n{DIAGNOSIS}\n'
BLOCKS = {
    "volumes": 'files = "volumes.csv"\nkind = "features"\n',
    "edges": 'atlas = "nodes.csv"\nfiles = "matrices/{id}.npy"\nkind = "correlation"\n',
    "noise": 'files = "noise.csv"\nkind = "features"\n',
}
QUICK = {"lam": [0.03, 0.003], "gamma": 0.1, "mu": 4.0, "cv": 3}
MODEL = '[model]\ncoupling = "shared"\nlam = [0.03, 0.003]\ngamma = 0.1\nmu = 4.0\n[validation]\nfolds = 3\n'


@cache
def subjects(seed=0, count=240, sites=3):
    """The first two blocks tell the diagnosis independently. `score` is a number that follows both."""
    data, rng = (
        simulate(regions=10, sites=sites, subjects=count, effect=0.05, seed=seed),
        np.random.default_rng(seed),
    )
    y = (data.labels > 0).astype(int)
    volumes = rng.normal(size=(count, 8)) + 0.45 * y[:, None]
    X = np.hstack([data.features, (volumes + 20) * np.geomspace(0.1, 1e4, 8), rng.normal(size=(count, 30))])
    edge = data.features[:, ::9].sum(axis=1)
    score = 100 + 10 * (edge / edge.std() + volumes[:, :3].sum(axis=1) / 2 + rng.normal(size=count))
    score += 15 * np.unique(data.sites, return_inverse=True)[1]
    return SimpleNamespace(X=X.astype(np.float32), y=y, score=score, sites=data.sites, simulated=data)


def write_table(path, ids, values, names=None):
    names = names or [f"{path.stem}_{column}" for column in range(values.shape[1])]
    rows = [
        ["id", *names],
        *([each, *map(repr, row)] for each, row in zip(ids, values.tolist(), strict=True)),
    ]
    path.write_text("".join(",".join(row) + "\n" for row in rows))


def ids_in(folder):
    return [line.split(",")[0] for line in (folder / "subjects.csv").read_text().splitlines()[1:]]


def lay_out(folder, data):
    write_study(data.simulated, folder)
    age = 20 + data.y + 3 * np.random.default_rng(1).normal(size=len(data.y))
    add_columns(folder / "subjects.csv", score=data.score, years=age, part=np.arange(len(age)) % 5)
    for name in ("volumes", "noise"):
        write_table(folder / f"{name}.csv", ids_in(folder), data.X[:, COLUMNS[name]])
    return folder


def study(folder, rest=MODEL, data="", name="study.toml", **blocks):
    """A block's text is added to its usual settings, and None leaves the block out."""
    tables = (
        f"[blocks.{block}]\n{BLOCKS.get(block, '')}{text}\n"
        for block, text in (dict.fromkeys(BLOCKS, "") | blocks).items()
        if text is not None
    )
    (folder / name).write_text(f'engine = "local"\n{SUBJECTS}{data}\n{"".join(tables)}{rest}')
    return folder / name
