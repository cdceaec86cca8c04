"""One subject table, split into simulated sites. Only the owner of all of them can do this."""

from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from federated.data.fingerprints import read_fingerprints
from federated.data.loading import site_names
from federated.data.subjects import groups
from federated.data.subjects.roster import draw_up
from federated.errors import InputError
from federated.settings.data import DataSettings
from federated.site.setup import ONLY_SITE


class Sites(NamedTuple):
    names: list[str]  # of those with usable subjects
    unused: dict[str, int]  # the rows at each of the others, where "" is no site
    groups: list[tuple[str, str]]  # each subject's group or person, and site


def split_into_sites(data: DataSettings, *, labelled: bool) -> Sites:
    names = site_names(data, labelled=labelled)
    if not names:
        return Sites([ONLY_SITE], {}, [])
    roster = draw_up(data, labelled=labelled)
    rows = Counter(subject.site for subject in roster.subjects if subject.site not in names)
    tied = groups.across_sites(data, roster.remaining()) if labelled else []
    return Sites(names, dict(sorted(rows.items())), tied)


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
