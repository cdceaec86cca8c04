"""One subject table, split into simulated sites. Only the owner of all of them can do this."""

from collections import Counter

from federated.settings.data import DataSettings
from federated.site.data import site_names
from federated.site.data.roster import draw_up
from federated.site.setup import ONLY_SITE


def split_into_sites(data: DataSettings, *, labelled: bool) -> tuple[list[str], dict[str, int]]:
    """The sites that have usable subjects, and the number of rows at each of the others ("" is no site)."""
    names = site_names(data, labelled=labelled)
    if not names:
        return [ONLY_SITE], {}
    rows = Counter(subject.site for subject in draw_up(data, labelled=labelled).subjects)
    return names, {site: count for site, count in sorted(rows.items()) if site not in names}
