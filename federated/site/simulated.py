"""One subject table, split into simulated sites. Only the owner of all of them can do this."""

from collections import Counter
from typing import NamedTuple

from federated.settings.data import DataSettings
from federated.site.data import site_names
from federated.site.data.roster import draw_up
from federated.site.setup import ONLY_SITE
from federated.tables.cells import code


class Sites(NamedTuple):
    names: list[str]  # of those with usable subjects
    unused: dict[str, int]  # the rows at each of the others, where "" is no site
    groups: list[tuple[str, str]]  # the group and site of each subject that has a group


def split_into_sites(data: DataSettings, *, labelled: bool) -> Sites:
    names = site_names(data, labelled=labelled)
    if not names:
        return Sites([ONLY_SITE], {}, [])
    roster = draw_up(data, labelled=labelled)
    rows = Counter(subject.site for subject in roster.subjects if subject.site not in names)
    groups = []
    if labelled and data.group:
        groups = [(group, s.site) for s in roster.remaining() if (group := code(s.cells[data.group]))]
    return Sites(names, dict(sorted(rows.items())), groups)
