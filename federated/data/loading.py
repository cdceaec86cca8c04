"""What training and prediction ask of a site's files. Any fault is raised; `federated check` lists them."""

import logging
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from federated.atlas import Atlas
from federated.data import names
from federated.data.cohort import Cohort
from federated.data.faults import combine
from federated.data.fingerprints import write_fingerprints
from federated.data.review import Review, review_site
from federated.data.subjects import covariates, groups, unmatched
from federated.data.subjects.listing import write_listing
from federated.data.subjects.roster import draw_up, nobody_left
from federated.data.subjects.screening import is_held_out, sums
from federated.settings.data import DataSettings


def site_names(data: DataSettings, *, labelled: bool = True) -> list[str]:
    """The sites that have usable subjects, found without reading a scan. Empty if `site` is not set."""
    roster = draw_up(data, labelled=labelled)
    roster.raise_faults()
    roster.screen()
    if not roster.remaining():
        raise nobody_left(roster.subjects)
    for note in unmatched.notes(data, roster.subjects) if labelled else ():
        logging.getLogger("federated").warning(note)
    return roster.sites()


def screening_sums(data: DataSettings, site: str | None) -> NDArray[np.float64]:
    """Columns × (count, sum, sum of squares), to be added over sites and passed to `load_cohort`."""
    if not data.within_sd:
        return np.zeros((0, 3))
    roster = draw_up(data, labelled=True)
    roster.raise_faults()
    return sums(data, roster.remaining(site))


def load_cohort(
    data: DataSettings,
    atlas: Atlas | None,
    site: str | None,
    *,
    workspace: Path | None,
    labelled: bool = True,
    screening: NDArray[np.float64] | None = None,
) -> Cohort:
    """One site's subjects, in the order of the table.

    `site` is a value of the site column, or None for the whole table. `screening` is `screening_sums`
    added over all sites; without it, this table is the whole study. Who is in and out, and why, is
    written to `workspace`. For prediction, `labelled=False` applies only `keep` and `drop`.
    """
    roster = draw_up(data, labelled=labelled)
    roster.screen(screening)
    review = review_site(roster, atlas, site, workspace=workspace)
    if workspace is not None:
        write_listing(workspace, review.subjects, roster.strays)
        write_fingerprints(workspace, (run for s in review.included for run in review.facts[s].runs))
    if roster.faults or review.faults:
        raise combine(roster.faults + review.faults)
    if not review.included:
        raise nobody_left(review.subjects)
    return _cohort(review)


def _cohort(review: Review) -> Cohort:
    data, subjects, labelled = review.roster.data, review.included, review.roster.labelled
    features = np.empty((len(subjects), review.features[subjects[0]].size), dtype=np.float32)
    for row, subject in zip(features, subjects, strict=True):
        row[:] = review.features.pop(subject)  # one at a time, so that they are not held twice
    held_out = [is_held_out(subject, data) for subject in subjects] if labelled and data.held_out else None
    shrinkage = [review.facts[subject].shrinkage for subject in subjects]
    return Cohort(
        ids=tuple(subject.id for subject in subjects),
        features=features,
        labels=np.array([subject.label for subject in subjects], dtype=np.int8),
        groups=groups.codes(subjects),
        held_out=None if held_out is None else np.array(held_out),
        shrinkage=None if data.kind == "features" else np.array(shrinkage),
        outcome=data.outcome,
        excluded=review.excluded,
        with_flat_regions=review.with_flat_regions,
        names_digest=review.names_digest,
        connectivity=data.measure if data.kind == "matrix" else data.connectivity,
        feature_names=tuple(review.feature_names),
        names_hold_ids=names.hold_ids(review.feature_names, (each.key for each in review.roster.subjects)),
        **covariates.cohort_fields(data, subjects),
    )
