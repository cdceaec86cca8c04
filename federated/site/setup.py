"""What a site's owner decides, and the coordinator cannot change."""

from dataclasses import dataclass

from federated.site.cohort import Cohort


@dataclass(frozen=True)
class SiteSetup:
    name: str
    source: Cohort
