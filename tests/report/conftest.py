"""A few small studies, which between them give every kind of result."""

import csv
import json
from functools import cache

import numpy as np
import pytest

from federated import compare_study, run_study
from federated.simulation import simulate
from federated.simulation.files import write_study
from tests.report.names import COLUMN, NETWORKS, REGIONS, SITES

DATA = 'engine = "local"\n[data]\nsubjects = "subjects.csv"\nid = "id"\nlabel = "dx"\ncase = 1\ncontrol = 0\n'
SCANS = f'{DATA}site = "site"\nfiles = "matrices/{{id}}.npy"\nkind = "correlation"\n'
ATLAS = 'atlas = "nodes.csv"\n'
TESTED = f'held_out = {{ set = "test" }}\ncovariates = [{json.dumps(COLUMN)}]\n'
ONE = "[model]\nlam = 0.003\ngamma = 0.03\n"
STUDIES = {
    "everything": f"""{ATLAS}{SCANS}{TESTED}
        [features]
        tangent = true
        [model]
        coupling = "shared"
        lam = [0.005, 0.01]
        gamma = 0.1
        mu = [1, 4]
        [validation]
        folds = 3
        permutations = 2
        refits = 4
        leave_site_out = true
        [privacy]
        masked = true""",
    "sparse": f"{ATLAS}{SCANS}[model]\nlam = 0.03\ngamma = 0.03\n[validation]\nfolds = 3\nrefits = 4",
    "gp": f'{SCANS}{TESTED}[model]\nclassifier = "gp"\n[validation]\nfolds = 2',
    "withheld": f"""{SCANS}
        [model]
        coupling = "separate"
        lam = [0.005, 0.01]
        gamma = 0.1
        [validation]
        folds = 2
        nested = true
        [privacy]
        site_figures = false""",
    "unscored": f'{DATA}kind = "features"\nfiles = "rows/{{id}}.npy"\n{ONE}[validation]\nfolds = 0',
    "empty": f"{ATLAS}{SCANS}[model]\nlam = [50, 100]\ngamma = 0.1\n[validation]\nfolds = 2",
    "comparison": f"{ATLAS}{SCANS}{TESTED}{ONE}[validation]\nfolds = 2",
}


def _write(path, **columns):
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([columns, *zip(*columns.values(), strict=True)])


@pytest.fixture(scope="session")
def folder_of(tmp_path_factory):
    """The output folder of one of STUDIES, which is run when first asked for. Leave it as it is."""
    root, study = tmp_path_factory.mktemp("reports"), simulate(regions=16, sites=4, subjects=200, effect=0.03)
    write_study(study, root)
    ids, rng = [f"sim{row + 1:05}" for row in range(200)], np.random.default_rng(0)
    sites = [SITES[int(site[-1]) - 1] for site in study.sites]
    columns = {"set": rng.choice(["train", "test"], 200, p=[0.75, 0.25]), COLUMN: rng.normal(size=200)}
    _write(root / "subjects.csv", id=ids, site=sites, dx=study.labels, **columns)
    x, y, z = study.centres.T
    _write(root / "nodes.csv", name=REGIONS, network=NETWORKS * 4, x=x, y=y, z=z)
    (root / "rows").mkdir()
    for subject, row in zip(ids, study.features, strict=True):
        np.save(root / "rows" / f"{subject}.npy", row[:45])
    (root / "matrices" / f"{ids[7]}.npy").unlink()

    @cache
    def run(name):
        path = root / f"{name}.toml"
        path.write_text(STUDIES[name], encoding="utf-8")
        if name == "comparison":
            models = ["pooled-elastic_net", "multitask-elastic_net", "gp"]
            compare_study(path, root / name, models=models)
        else:
            run_study(path, root / name)
        return root / name

    return run


@pytest.fixture
def results_of(folder_of):
    """The restricted results."""
    return lambda name: json.loads((folder_of(name) / "restricted" / "results.json").read_text())
