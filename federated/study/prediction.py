"""Applying and adapting a saved model. This runs where the new subjects' data are."""

import logging
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from itertools import compress
from pathlib import Path
from typing import NamedTuple

import numpy as np

from federated.analyses import analysis_of, find_analysis
from federated.analyses.analysis import Analysis
from federated.analyses.linear.adaptation import PULL
from federated.analyses.linear.objective.losses import LOSSES
from federated.analyses.linear.site.weights import NO_MEAN_MODEL, SiteModel
from federated.analyses.saved import SavedModel, classifier_in
from federated.data.cohort import Cohort
from federated.data.connectomes import regions
from federated.data.files.finding import one_file_each
from federated.data.fingerprints import Trainers, feature_fingerprints, scans_of
from federated.data.loading import load_cohort, names, site_names, split_into_sites
from federated.data.provenance import TRAINED
from federated.data.readers.features import with_columns
from federated.data.subjects.listing import list_subjects
from federated.data.subjects.table import read_subjects
from federated.data.tables.cells import code
from federated.errors import InputError, in_block
from federated.features.blocks import Block, blocks_of
from federated.outcomes import Outcome, SeveralClasses
from federated.progress import Progress, no_progress
from federated.results import folder as results
from federated.results.fields import Results
from federated.settings.blocks import atlas_of, joined
from federated.settings.site import read_study_or_site
from federated.site.privacy.policy import Policy
from federated.site.setup import ONLY_SITE, Files, SiteSetup
from federated.study.scoring import Decided, score_decisions
from federated.text import column_key

_SAME_CENTRE = 0.5  # mm; tables of one atlas may be rounded differently
_OWN_DATA = Policy(min_count=1, site_figures=True, simulated=True)
_log = logging.getLogger("federated")


class Prediction(NamedTuple):
    id: str
    site: str
    decision: float
    prediction: str  # "case" when the decision is above 0, or "control"


class NumberPrediction(NamedTuple):
    id: str
    site: str
    prediction: float  # in the target's unit


class LogisticPrediction(NamedTuple):
    id: str
    site: str
    decision: float
    prediction: str
    probability: float  # of being a case


class ClassPrediction(NamedTuple):
    id: str
    site: str
    prediction: str  # the class with the highest decision
    decision: dict[str, float]  # of each class
    probability: dict[str, float]  # the same, of a logistic model


AnyPrediction = Prediction | LogisticPrediction | NumberPrediction | ClassPrediction


class _Rows(NamedTuple):
    rows: list[AnyPrediction]
    excluded: Counter[str]  # rows of the subject table that got no prediction, by reason


class Predicted(_Rows):
    """A pair of `rows` and `excluded`, as it unpacks."""

    scores: Results | None = None  # of the subjects who have an outcome and are not known to have trained
    may_have_trained = False  # whether some of those could have trained the model unrecognised


def predict_study(model: str | Path, study: str | Path, *, progress: Progress = no_progress) -> Predicted:
    """`model` is a results folder, a results file in it, or a weights file; `study` a study or site file."""
    models = load_models(model)
    files = _files_for(models[0], study)
    names, unused, _, listings, *_ = split_into_sites(files.data, labelled=False)
    chosen = {name: _model_for(name, models, files) for name in names}
    trainers = _trainers(model, models[0])
    predicted, n_trained, n_unrecognisable = Predicted([], Counter()), 0, 0
    testable: list[Decided] = []
    if unused:
        listed = list_subjects(files.data, labelled=False).subjects
        predicted.excluded.update(subject.reason for subject in listed if subject.site in unused)
    progress("Predicting, site by site", 0, len(chosen))
    for done, (name, saved) in enumerate(chosen.items(), 1):
        cohort = _cohort_for(saved, replace(files, listing=listings.get(name)), name, labelled=False)
        if saved.transform.estimates_site:
            _log.warning(
                "ComBat is estimated from these %d scans. Unless they are a typical mix of cases and "
                "controls, it removes the diagnosis too: use `federated adapt` on such a mix first.",
                len(cohort.ids),
            )
        site = name if files.data.site else saved.site or name
        values, chances = saved.predict(features_for(saved, cohort, site))
        predicted.rows.extend(_rows(saved.outcome, cohort, site, values, chances))
        predicted.excluded.update(cohort.excluded)
        scans = [feature_fingerprints(row) for row in cohort.features]
        has_trained = np.array([not trainers.scans.isdisjoint(scan) for scan in scans])
        n_trained += has_trained.sum()
        if cohort.outcome.noun == saved.outcome.noun and (rows := cohort.has_target & ~has_trained).any():
            n_unrecognisable += sum(not scan for scan in compress(scans, rows))
            setup = SiteSetup(site, cohort.without(~rows, TRAINED), policy=_OWN_DATA)
            decided = Decided(setup, values[rows], None if chances is None else chances[rows])
            testable.append(decided.without_covariates())
        progress("Predicting, site by site", done, len(chosen))
    if n_trained:
        _log.warning(
            "%s of these %s subjects trained the model, so their predictions say nothing of its accuracy.",
            f"{n_trained:,}",
            f"{len(predicted.rows):,}",
        )
    if testable:
        predicted.scores = score_decisions(testable, models[0].outcome)
        if doubt := _doubt(trainers, n_unrecognisable):
            predicted.may_have_trained = True
            _log.warning("%s If any who are scored trained the model, its scores are too good.", doubt)
    return predicted


def _trainers(model: str | Path, saved: SavedModel) -> Trainers:
    """Each site's list lies beside its model's files. A file that was handed on has none."""
    path = Path(model).expanduser()
    if "adapted" in saved.settings:
        return Trainers.read(path.parent, path.stem)
    if path.suffix == ".npz":
        model_id = path.stem.partition("-")[2]
        with suppress(InputError, IndexError):  # in the folder of a simulation, the other sites' are at hand
            if results.read(out := path.absolute().parents[2])["model"]["id"] == model_id:
                return _trainers(out, saved)
        return Trainers(Trainers.read(path.parent, model_id).scans)
    of_sites = [Trainers.read(each.parent, each.stem.partition("-")[2]) for each in _model_files(model)]
    scans = frozenset(scan for site in of_sites for scan in site.scans)
    return Trainers(scans, all(site.are_all for site in of_sites))


def _doubt(trainers: Trainers, n_unrecognisable: int) -> str:
    if n_unrecognisable:
        return f"Subjects with too few distinct values to be recognised as trainers: {n_unrecognisable:,}."
    if trainers.are_all:
        return ""
    if trainers.scans:
        return "The list beside the model's file lacks those who trained it at other sites."
    return "No list of who trained the model is beside its file."


def adapt_study(model: str | Path, study: str | Path, out: str | Path, *, pull: float = PULL) -> SiteModel:
    """Do what `federated adapt` does, and return the model that it writes to `out`.

    `model` and `study` are as for `predict_study`. Subjects with an outcome are used, unless held out.
    A list of them is written beside `out`, by which `predict_study` knows them.
    """
    out = Path(out).expanduser()
    if out.suffix != ".npz":
        raise InputError(f"A weights file's name ends in .npz, and {out} does not. Give another name.")
    first = load_models(model)[0]
    mean = first.mean_model() if isinstance(first, SiteModel) else None
    if mean is None:
        raise InputError(f"{model} has no mean model to adapt. {NO_MEAN_MODEL}")
    if mean.settings.get("loss", "hinge") not in tuple(LOSSES):
        raise InputError(f"{model} has a loss that this release does not know. Upgrade federated.")
    files = _files_for(mean, study)
    if files.data.label and files.data.outcome.noun != mean.outcome.noun:
        raise InputError(
            f"The model predicts {mean.outcome.noun}, but {study} gives {files.data.outcome.noun}. Give the "
            "outcome under [data] as the study that trained it did."
        )
    site, *others = site_names(files.data) or [ONLY_SITE]
    if others:
        raise InputError(
            f"{study} has {len(others) + 1} sites, and a model is adapted to one. Choose it under [data], "
            f"as in keep = {{ {files.data.site!r} = {site!r} }}."
        )
    cohort = _cohort_for(mean, files, site, labelled=True)
    # ComBat needs no diagnosis, so it learns the site from every scan that `predict` would read.
    everyone = _cohort_for(mean, files, site, labelled=False) if mean.transform.estimates_site else cohort
    features_for(mean, everyone, site)  # which refuses other features than the model's
    trains = np.arange(len(cohort.ids)) if cohort.held_out is None else np.flatnonzero(~cohort.held_out)
    known = _trainers(model, first)
    adapted = mean.adapted(site, everyone.rows, cohort.rows.take(trains), cohort.labels[trains], pull)
    adapted.write(out)
    known._replace(scans=known.scans | scans_of(cohort.features[trains])).write(out.parent, out.stem)
    return adapted


def _model_for(name: str, models: list[SavedModel], files: Files) -> SavedModel:
    if files.data.site is None and len(models) == 1:
        return models[0]
    if files.data.site and (own := [model for model in models if code(model.site) == code(name)]):
        return own[0]
    if mean := models[0].mean_model():
        if models[0].differs_from_mean or (mean.transform.estimates_site and models[0].site):
            who = f"Site {name!r} is" if files.data.site else "With no `site` column, the subjects are"
            _log.warning("%s taken as new, and given the mean model.", who)
        return mean
    trained = ", ".join(repr(model.site) for model in models)
    raise InputError(models[0].why_not_at(name if files.data.site else None, trained))


def _rows(
    outcome: Outcome, cohort: Cohort, site: str, values: np.ndarray, chances: np.ndarray | None
) -> Iterator[AnyPrediction]:
    for at, (subject, value) in enumerate(zip(cohort.ids, values.tolist(), strict=True)):
        if not isinstance(called := outcome.call(value), str):
            yield NumberPrediction(subject, site, called)
        elif isinstance(outcome, SeveralClasses):
            rows = (value, () if chances is None else chances[at].tolist())
            yield ClassPrediction(
                subject, site, called, *(dict(zip(outcome.names, row, strict=False)) for row in rows)
            )
        elif chances is None:
            yield Prediction(subject, site, value, called)
        else:
            yield LogisticPrediction(subject, site, value, called, float(chances[at]))


def load_models(model: str | Path) -> list[SavedModel]:
    paths = _model_files(model)
    return [_named(_reader(find_analysis(classifier_in(path)), path).load(path), path) for path in paths]


def _reader(analysis: type[Analysis], path: Path) -> type[SavedModel]:
    if analysis.saved is None:
        raise InputError(f"{path} is of an analysis that saves no model. Give the results of a classifier.")
    return analysis.saved


def _named(saved: SavedModel, path: Path) -> SavedModel:
    """Format 2 does not name the covariates, but the results of the simulation that holds the file do."""
    if saved.transform.coding or not saved.transform.needs_covariates:
        return saved
    with suppress(InputError, IndexError):
        found = results.read(path.absolute().parents[2])
        if path.stem.endswith(found["model"]["id"]) and (listed := found["cohort"].get("covariates")):
            return replace(saved, settings=saved.settings | {"covariates": listed})
    return saved


def _model_files(model: str | Path) -> list[Path]:
    path = Path(model).expanduser()
    if path.suffix == ".npz":
        return [path]
    found = results.read(path)
    out = results.output_folder(path, found)
    file_name = _reader(analysis_of(found), path).file_name(found["model"]["id"])
    if found.get("seed") is None:
        raise InputError(
            f"{path} is from real sites, whose models stay with them. Run this at a site, and give the "
            f"{file_name} in its folder."
        )
    return [results.site_folder(out, site["name"]) / file_name for site in found["sites"]]


def _files_for(saved: SavedModel, study: str | Path) -> Files:
    """The subjects of a study or site file, if its settings give the features that the model takes."""
    settings = read_study_or_site(study)
    assert settings.data is not None  # whose [features] are the model's to say
    files = Files(settings.data, atlas_of(settings))
    if saved.transform.needs_covariates:
        read_subjects(files.data, list(files.data.covariates), [])  # which refuses a table that lacks one
        own = {column_key(name): name for name in files.data.covariates}
        order = [column_key(name) for name in saved.settings.get("covariates", ())]
        if sorted(order) == sorted(own):
            data = files.data.model_copy(update={"covariates": tuple(own[key] for key in order)})
            files = replace(files, data=data)
    parts = {}
    for block in blocks_of(saved.transform):
        if block.name not in files.blocks:
            raise InputError(f"The model has a block that {study} lacks. Add [blocks.{block.name}].")
        with in_block(block.name):
            parts[block.name] = _matching(block, files.blocks[block.name], study).data
    return replace(files, data=joined(files.data, parts)) if parts else _matching(saved, files, study)


def _matching(saved: SavedModel | Block, files: Files, study: str | Path) -> Files:
    if saved.measure == "logarithm":
        files = replace(files, data=files.data.with_logarithm())
    if saved.measure not in (None, files.measure):
        raise InputError(
            f"The model was trained on {saved.measure}, but {study} gives {files.measure}. "
            "Use the kind and connectivity of the study that trained it."
        )
    if saved.centres is not None:
        centres = files.atlas.centres if files.atlas and files.atlas.centres is not None else np.zeros(0)
        if centres.shape != saved.centres.shape or np.abs(centres - saved.centres).max() > _SAME_CENTRE:
            raise InputError(
                f"{study} does not give the atlas that the model was trained with. Give that atlas, with "
                f"its {len(saved.centres)} regions in the same order."
            )
    if one_file_each(files.data):
        return files
    if wanted := saved.transform.feature_names:
        return replace(files, data=with_columns(files.data, wanted))
    as_written = with_columns(files.data, ())  # format 2 has no names, and took a repeated column twice
    is_so_wide = len(as_written.columns) == saved.n_features
    return replace(files, data=as_written) if is_so_wide else files


def _cohort_for(saved: SavedModel, files: Files, site: str, *, labelled: bool) -> Cohort:
    """With the columns of tables in the model's order."""
    cohort = load_cohort(
        files.data, files.atlas, site, workspace=None, labelled=labelled, listing=files.listing
    )
    if blocks := {b.name: _in_order(b, cohort.blocks[b.name]) for b in blocks_of(saved.transform)}:
        return replace(cohort, blocks=blocks, features=np.hstack([each.features for each in blocks.values()]))
    return _in_order(saved, cohort)


def _in_order(saved: SavedModel | Block, cohort: Cohort) -> Cohort:
    if not ((wanted := saved.transform.feature_names) and cohort.feature_names):
        return cohort
    features = cohort.features.take(names.places(wanted, cohort.feature_names), axis=1)
    return replace(cohort, features=features, feature_names=wanted, names_digest=saved.names_digest)


def features_for(saved: SavedModel, cohort: Cohort, site: str) -> np.ndarray:
    """What the model's weights multiply."""
    for block in blocks_of(saved.transform):
        with in_block(block.name):
            _check_features(block, cohort.blocks[block.name], site)
    _check_features(saved, cohort, site)
    with _at(site):
        features = saved.transform.apply(cohort.rows)
    for name, count in saved.transform.unseen_categories(cohort.rows).items():
        _log.warning(
            "At site %r, %d subjects have a '%s' that the model does not know, which counts as missing.",
            *(site, count, name),
        )
    return features


def _check_features(saved: SavedModel | Block, cohort: Cohort, site: str) -> None:
    if (n_features := cohort.features.shape[1]) != (width := saved.n_features):
        raise InputError(
            f"The model has {width:,} features, but the subjects at site {site!r} have "
            f"{n_features:,}. Make their features as the training subjects' were made."
        )
    digests = cohort.names_digest, regions.digest([names.as_written(name) for name in cohort.feature_names])
    if saved.names_digest and cohort.names_digest and saved.names_digest not in digests:
        raise InputError(
            f"The files at site {site!r} name or order their regions differently from those that trained the "
            "model. Write them in the same order."
        )
    if saved.measure == "features":
        with _at(site):
            saved.transform.check_units(cohort.features, cohort.feature_names)


@contextmanager
def _at(site: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"At site {site!r}: {error}") from None
