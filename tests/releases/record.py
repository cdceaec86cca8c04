"""Store what a release writes from simulated data, and what it predicts and prints, as VERSION.tar.xz.

With a checkout of that release: `PYTHONPATH=CHECKOUT python tests/releases/record.py`.
"""

import csv
import io
import json
import shutil
import tarfile
import tempfile
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from unittest.mock import patch

import numpy as np
from keys import KEYS

from federated import __version__, run_study
from federated.consortium import certificates
from tests.consortium.deployment import HUB, Deployment, edit

DATA = """\
format = 1
engine = "local"
{atlas}
[data]
subjects = "subjects.csv"
id = "id"
site = "site"
label = "diagnosis"
case = ["case"]
control = ["control"]
"""
SCANS = DATA.format(atlas='atlas = "nodes.csv"') + 'files = "matrices/{id}.npy"\nkind = "correlation"\n'
TABLE = DATA.format(atlas="") + 'files = "features.csv"\nkind = "features"\n'
SEARCH = "lam = [0.03, 0.01]\ngamma = 0.01\n[validation]\nfolds = 3\n"
STUDIES = {
    "multitask": f'{SCANS}held_out = {{ set = "test" }}\n[model]\npenalty = "graphnet"\n{SEARCH}',
    "shared": f'{SCANS}covariates = ["age", "sex"]\n'
    "[features]\ntangent = true\nremove_covariates = true\ncombat = true\n"
    f'[model]\ncoupling = "shared"\nloss = "logistic"\nmu = 0.1\n{SEARCH}',
    "pooled": f'{TABLE}[features]\nstandardize = true\n[model]\ncoupling = "pooled"\n{SEARCH}',
    "gp": f'{TABLE}[model]\nclassifier = "gp"\n[validation]\nfolds = 3\n',
}
# Approved beside the ready study, for their hashes.
PROPOSALS = {
    "default": "",
    "gp": '[model]\nclassifier = "gp"\n[gp]\ninference = "laplace"\n',
    "compare": '[compare]\nmodels = ["multitask", "gp"]\n',
    "tangent": '[features]\ntangent = true\n[model]\ncoupling = "shared"\nclass_weight = "balanced"\n',
}


def add_columns(table):
    rng, rows = np.random.default_rng(0), list(csv.DictReader(table.read_text().splitlines()))
    rows = [row | {"age": round(rng.normal(30, 5), 1), "sex": rng.choice(["F", "M"])} for row in rows]
    write_table(table, rows)
    return rows


def write_table(path, rows):
    with path.open("w", newline="") as file:
        csv.writer(file).writerows([rows[0], *(row.values() for row in rows)])


def interrupt(study, out):
    def progress(stage, done, total):
        if stage == "Fitting the final model":
            raise KeyboardInterrupt

    with suppress(KeyboardInterrupt):
        run_study(study, out, progress=progress)


def on_one_machine(root):
    run = Deployment(root).run
    run(".", "simulate study --regions=8 --sites=3 --subjects=90 --effect=0.15")
    folder, rng = root / "study", np.random.default_rng(1)
    rows = add_columns(folder / "subjects.csv")
    classes = {row["id"]: int(row["diagnosis"] == "case") for row in rows}
    features = [
        {"id": i} | {f"f{j}": round(rng.normal(y / 2), 3) for j in range(5)} for i, y in classes.items()
    ]
    write_table(folder / "features.csv", features)
    write_table(folder / "labels.csv", [{"Id": i, "Class": y} for i, y in classes.items()])
    for name, text in STUDIES.items():
        (folder / f"{name}.toml").write_text(text)
        run("study", f"fit {name}.toml --out {name}")
        run("study", f"predict {name} {name}.toml --out {name}.csv")
    write_table(folder / "new.csv", [row | {"site": "new"} for row in rows[:30]])
    (folder / "new.toml").write_text(STUDIES["shared"].replace("subjects.csv", "new.csv"))
    run("study", "predict shared new.toml --out mean.csv")
    run("study", "adapt shared new.toml --out adapted.npz")
    run("study", "predict adapted.npz new.toml --out adapted.csv")
    run("study", "gp fit features.csv --labels labels.csv --out tables.npz")
    run("study", "gp predict tables.npz features.csv --out tables.csv")
    run("study", "compare multitask.toml --out comparison --models separate-elastic_net,gp")
    run("study", "predict comparison/separate-elastic_net.json multitask.toml --out compared.csv")
    interrupt(folder / "multitask.toml", folder / "interrupted")


def in_a_consortium(root):
    root.mkdir()
    parties = Deployment(root).lay_out()
    for name in parties.names:
        add_columns(parties / name / "subjects.csv")
        edit(parties / name / "site.toml", "[privacy]", "within_sd = { age = 2 }\n\n[privacy]")
        edit(parties / name / "site.toml", "plain_sums = false", "plain_sums = true")
    century = datetime(2020, 1, 1, tzinfo=UTC), datetime(2120, 1, 1, tzinfo=UTC)
    with (
        patch.object(certificates, "new_key", iter(KEYS.values()).__next__),
        patch.object(certificates, "_from_now", lambda _: century),
    ):
        parties.enrol()
    parties.approve()
    study = parties / HUB / "study.toml"
    with parties.agents():
        run_study(study, parties / HUB / "finished")
        interrupt(study, parties / HUB / "interrupted")
    printed = {}
    for name, tables in PROPOSALS.items():
        study.with_stem(name).write_text(study.read_text().partition("[model]")[0] + tables)
        found = parties.run(HUB, f"consortium propose {name}.toml").split("hash: ")[-1].split()[0]
        parties.run("north", f"site approve site.toml ../{HUB}/{name}.toml --hash {found}")
    printed["roster"] = parties.run(HUB, "consortium show consortium")
    printed |= {name: parties.run("north", f"site {name} site.toml") for name in ("approvals", "audit")}
    (root / "printed.json").write_text(json.dumps(printed, indent=2))
    shutil.rmtree(root / "simulated")
    for name, key in KEYS.items():
        assert (root / name).read_bytes() == key
        (root / name).unlink()
    for path in root.glob("*/*.toml"):
        path.write_text(path.read_text().replace(f":{parties.port}", ":7443"))


def main():
    with tempfile.TemporaryDirectory() as name:
        root = Path(name)
        on_one_machine(root)
        in_a_consortium(root / "consortium")
        with tarfile.open(Path(__file__).with_name(f"{__version__}.tar.xz"), "w:xz") as archive:
            for path in sorted(root.rglob("*")):
                is_remade = path.suffix == ".html" or {"export", ".federated-cache"} & set(path.parts)
                if path.is_file() and not is_remade:
                    content = path.read_bytes().replace(bytes(root) + b"/", b"")
                    entry = tarfile.TarInfo(path.relative_to(root).as_posix())
                    entry.size = len(content)
                    archive.addfile(entry, io.BytesIO(content))


if __name__ == "__main__":
    main()
