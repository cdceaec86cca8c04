"""What training and prediction ask of a site's files. Any fault is raised; `federated check` lists them."""

import logging
from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from federated.atlas import Atlas
from federated.data import names
from federated.data.cohort import Cohort
from federated.data.files.finding import one_file_each
from federated.data.fingerprints import read_fingerprints, write_fingerprints
from federated.data.inspection import Inspection, inspect_site
from federated.data.provenance import provenance_of, target_of
from federated.data.subjects import covariates, groups
from federated.data.subjects.listing import Listing, list_subjects, nobody_left, write_listing
from federated.data.subjects.screening import is_held_out, sums, unmatched_values
from federated.errors import InputError, combine
from federated.settings.data import DataSettings
from federated.site.setup import ONLY_SITE


def site_names(data: DataSettings) -> list[str]:
    """The sites that have usable subjects, found without reading a scan. Empty if `site` is not set."""
    return _usable_sites(list_subjects(data, labelled=True))


def _usable_sites(listing: Listing) -> list[str]:
    listing.raise_faults()
    listing.screen()
    if not listing.remaining():
        raise nobody_left(listing.subjects)
    for note in unmatched_values(listing.data, listing.subjects) if listing.labelled else ():
        logging.getLogger("federated").warning(note)
    return listing.sites()


def screening_sums(
    data: DataSettings, site: str | None, listing: Listing | None = None
) -> NDArray[np.float64]:
    """Columns × (count, sum, sum of squares), to be added over sites and passed to `load_cohort`."""
    if not data.within_sd:
        return np.zeros((0, 3))
    listing = listing or list_subjects(data, labelled=True)
    listing.raise_faults()
    return sums(data, listing.remaining(site))


def load_cohort(
    data: DataSettings,
    atlas: Atlas | None,
    site: str | None,
    *,
    workspace: Path | None,
    labelled: bool = True,
    screening: NDArray[np.float64] | None = None,
    listing: Listing | None = None,
) -> Cohort:
    """One site's subjects, in the order of the table.

    `site` is a value of the site column, or None for the whole table. `screening` is `screening_sums`
    added over all sites; without it, this table is the whole study. Who is in and out, and why, is
    written to `workspace`. For prediction, `labelled=False` applies only `keep` and `drop`. `listing` is
    the site's, if `split_into_sites` has made it already.
    """
    return cohort_from(inspect_subjects(data, atlas, site, workspace, labelled, screening, listing))


def inspect_subjects(
    data: DataSettings,
    atlas: Atlas | None,
    site: str | None = None,
    workspace: Path | None = None,
    labelled: bool = True,
    screening: NDArray[np.float64] | None = None,
    listing: Listing | None = None,
) -> Inspection:
    listing = replace(listing.only(None), data=data) if listing else list_subjects(data, labelled=labelled)
    listing.screen(screening)
    inspection = inspect_site(listing, atlas, site, workspace=workspace)
    if workspace is not None:
        write_listing(workspace, inspection.subjects, listing.strays)
        write_fingerprints(workspace, (run for s in inspection.included for run in inspection.facts[s].runs))
    if listing.faults or inspection.faults:
        raise combine(listing.faults + inspection.faults)
    if not inspection.included:
        raise nobody_left(inspection.subjects)
    return inspection


def cohort_from(inspection: Inspection, known: Listing | None = None) -> Cohort:
    """For a block, `known` lists everybody whose id must not be in a column's name."""
    blocks = {name: cohort_from(part, inspection.listing) for name, part in inspection.blocks.items()}
    data, subjects, labelled = inspection.listing.data, inspection.included, inspection.listing.labelled
    features = np.empty((len(subjects), inspection.features[subjects[0]].size), dtype=np.float32)
    for row, subject in zip(features, subjects, strict=True):
        row[:] = inspection.features.pop(subject)  # one at a time, so that they are not held twice
    held_out = [is_held_out(subject, data) for subject in subjects] if labelled and data.held_out else None
    shrinkage = (
        None if data.kind == "features" else np.array([inspection.facts[s].shrinkage for s in subjects])
    )
    if blocks:
        own = [np.zeros(len(subjects)) if b.shrinkage is None else b.shrinkage for b in blocks.values()]
        shrinkage = np.column_stack(own)
    return Cohort(
        ids=tuple(subject.id for subject in subjects),
        features=features,
        labels=np.array([subject.label for subject in subjects], dtype=data.outcome.dtype),
        groups=groups.codes(subjects),
        held_out=None if held_out is None else np.array(held_out),
        shrinkage=shrinkage,
        blocks=blocks,
        outcome=data.outcome,
        excluded=inspection.excluded,
        without_target=tuple(row for row, subject in enumerate(subjects) if subject.called == ""),
        provenance=provenance_of(inspection),
        with_flat_regions=inspection.with_flat_regions,
        names_digest=inspection.names_digest,
        connectivity=data.measure if data.kind == "matrix" else data.connectivity,
        feature_names=tuple(inspection.feature_names),
        names_hold_ids=names.hold_ids(
            inspection.feature_names, (each.key for each in (known or inspection.listing).subjects)
        ),
        **covariates.cohort_fields(data, subjects),
    )


class Sites(NamedTuple):
    """One subject table, split into simulated sites. Only the owner of all of them can do this."""

    names: list[str]  # of those with usable subjects
    unused: dict[str, int]  # the rows at each of the others, where "" is no site
    groups: list[tuple[str, str]]  # each subject's group or person, and site
    listings: dict[str, Listing]  # so that the sites need not each search for everybody's files
    unused_targets: tuple[float | None, ...] = ()  # of the unused sites' rows
    held_out: tuple[str, ...] = ()  # those of `names` whose subjects are all held out


def split_into_sites(data: DataSettings, *, labelled: bool) -> Sites:
    listing = list_subjects(data, labelled=labelled)
    if not (names := _usable_sites(listing.only(None))):
        return Sites([ONLY_SITE], {}, [], {})
    rows = Counter(subject.site for subject in listing.subjects if subject.site not in names)
    tied = groups.across_sites(data, listing.remaining()) if labelled else []
    targets = tuple(target_of(subject, data) for subject in listing.subjects if subject.site not in names)
    training = {each.site for each in listing.remaining() if not (labelled and is_held_out(each, data))}
    held_out = tuple(name for name in names if name not in training)
    # A table's column names are checked against the ids of all sites.
    listings = {name: listing.only(name) for name in names if one_file_each(data)}
    if not all(map(one_file_each, data.blocks.values())):
        listings = dict.fromkeys(names, listing)
    return Sites(names, dict(sorted(rows.items())), tied, listings, targets, held_out)


def check_no_scan_is_shared(folders: Mapping[str, Path]) -> None:
    """`folders` are the sites' own, after they have read their data."""
    holder: dict[str, str] = {}
    for name, folder in folders.items():
        for scan in read_fingerprints(folder):
            if (first := holder.setdefault(scan, name)) != name:
                raise InputError(
                    f"Sites {first!r} and {name!r} have the same scan, so a model could be tested on a scan "
                    "that it trained on. `federated check` names the two subjects: leave one out with `drop`."
                )
