import re

import numpy as np
import pandas as pd
import pytest

from federated.cli import main
from tests.site_files import Folder

STUDY = (
    '[data]\nsubjects = "subjects.csv"\nid = "id"\nlabel = "dx"\ncase = 1\ncontrol = 0\nkind = "features"\n'
)
IDS = [f"s{i}" for i in range(30)]


@pytest.fixture
def check(tmp_path, capsys):
    def run(age, second, settings="", **columns):
        folder, rng = Folder(tmp_path), np.random.default_rng(0)
        folder.table(IDS, age=age, **columns)
        for name, values in {"first": rng.normal(2.5, 0.2, 30), "second": second}.items():
            folder.write(
                f"{name}.csv", pd.DataFrame({"id": IDS, f"{name}_measure": values}).to_csv(index=False)
            )
        study = f'{STUDY}files = ["first.csv", "second.csv"]\ncovariates = "age"\n{settings}'
        return main(["check", str(folder.write("s.toml", study))]), capsys.readouterr().out

    return run


def usual(mean, spread):
    return np.random.default_rng(1).normal(mean, spread, 30).round(2)


@pytest.mark.parametrize(("mean", "spread", "value"), [(0, 1, 9999), (4000, 400, 9999), (2.5, 0.2, 250)])
def test_a_wild_feature_is_named(check, mean, spread, value):
    values = usual(mean, spread)
    assert "far from" not in check(usual(30, 8), values)[1]
    values[7] = value
    status, said = check(usual(30, 8), values)
    assert status == 0 and f"second.csv: s7 has {value} for 'second_measure'" in said
    assert said.count("far from") == 1


def test_a_code_for_unknown_is_named_although_many_have_it(check):
    age = [999] * 5 + ["n/a", *usual(30, 8)[6:]]
    said = check(age, usual(0, 1))[1]
    assert "subjects.csv: s0 has 999 for 'age'" in said and "2 more such values" in said
    assert "far from" not in check(age, usual(0, 1), "missing = 999")[1]


def test_a_person_at_two_sites_is_found_before_training(check):
    people = ["p29", *(f"p{i}" for i in range(1, 30))]
    shared = 'site = "site"\n[model]\ncoupling = "shared"'
    status, said = check(usual(30, 8), usual(0, 1), shared, site="a" * 15 + "b" * 15, participant_id=people)
    assert status == 2 and "more than one site" in said and "'p29'" in said


def test_a_wild_edge_is_named_with_its_file(tmp_path, capsys):
    folder, rng = Folder(tmp_path), np.random.default_rng(0)
    folder.table(IDS)
    for name in IDS:
        counts = np.triu(rng.integers(100, 200, (5, 5)), 1)
        counts[1, 3] *= 100 if name == "s4" else 1
        folder.write(f"{name}.npy", counts + counts.T)
    study = STUDY.replace("features", "matrix") + 'files = "{id}.npy"'
    assert main(["check", str(folder.write("s.toml", study))]) == 0
    assert re.findall(r"(\w+.npy): s4 has \d+ for (regions . and .)", capsys.readouterr().out) == [
        ("s4.npy", "regions 2 and 4")
    ]
