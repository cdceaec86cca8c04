"""A study that takes a moment, and what it leaves behind."""

import stat

from federated.simulation import simulate
from federated.simulation.files import write_study


def small_study(folder, model='penalty = "elastic_net"\nlam = [0.03, 0.01]\ngamma = 0.01'):
    path = write_study(simulate(regions=8, sites=2, subjects=80, effect=0.2, seed=0), folder)
    data = path.read_text(encoding="utf-8").partition("[model]")[0]
    path.write_text(f"{data}[model]\n{model}\n[validation]\nfolds = 2\n", encoding="utf-8")
    return path


def open_to_others(*paths):
    """Of these, and of all that is under them."""
    found = [each for path in paths for each in (path, *path.rglob("*"))]
    return [each for each in found if stat.S_IMODE(each.stat().st_mode) & 0o077]


def interrupt_after(stage_word):
    def progress(stage, done, total):
        if stage_word in stage and done:
            raise KeyboardInterrupt

    return progress
