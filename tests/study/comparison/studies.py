"""A small study to compare models on, and a view of what its sites train on."""

from federated.protocol.envelope_pb2 import Request
from federated.simulation import simulate
from federated.simulation.files import write_study
from federated.site.site import Site

SETTINGS = "[model]\nlam = [0.06, 0.02]\ngamma = 0.004\n[validation]\nfolds = 3\n"


def small_study(folder):
    path = write_study(simulate(regions=8, sites=3, subjects=150, effect=0.1), folder)
    path.write_text(f'engine = "local"\n{path.read_text().split("[model]")[0]}{SETTINGS}')
    return path


def watch_training(monkeypatch):
    """The ids that trained in each split, by model and site, as they were given to the fits."""
    seen, answer = {}, Site.answer

    def spy(site, message):
        reply = answer(site, message)
        if not (name := Request.FromString(message).comparison.begin):
            return reply
        evaluation = site.evaluation

        def training_labels(split):
            labels = type(evaluation).training_labels(evaluation, split)
            ids = {subject for subject, label in zip(site.cohort.ids, labels, strict=True) if label}
            splits = seen.setdefault(name, {}).setdefault(site.name, {})  # atomic, since sites are threads
            assert splits.setdefault(split, ids) == ids
            return labels

        evaluation.training_labels = training_labels
        return reply

    monkeypatch.setattr(Site, "answer", spy)
    return seen


def check_same_folds(seen, folds):
    first, *others = seen.values()
    assert others
    for other in others:
        assert other == first, [
            {site: sorted(splits) for site, splits in each.items()} for each in (first, other)
        ]
    for splits in first.values():
        left_out = [splits[0] - splits[fold + 1] for fold in range(folds)]
        assert all(left_out) and sorted(subject for part in left_out for subject in part) == sorted(splits[0])
