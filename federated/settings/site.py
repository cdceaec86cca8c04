"""A real site's own file. docs/reference/consortium.md describes every setting."""

from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import BaseModel, Field, Strict, WrapValidator, model_validator

from federated.settings.blocks import Blocks, BlockSettings, SiteBlock, refuse_outside_blocks, with_blocks
from federated.settings.consortium import MembershipSettings, Name
from federated.settings.data import DataSettings
from federated.settings.files import WholeFile, read_settings
from federated.settings.section import Number, Section, SettingsPath, Whole
from federated.settings.study import PrivacySettings, StudySettings

Count = Annotated[Whole, Field(ge=1)]
Consent = Annotated[bool, Strict()]


class SitePrivacySettings(Section):
    min_cohort: Count = 10
    min_count: Count = 5
    site_figures: Consent = False
    weights: Consent = False
    plain_sums: Consent = False
    permuted_sums: Consent = False
    leave_out: Consent = False
    name_shared_scans: tuple[Name, ...] = ()
    private_only: Consent = False
    epsilon_limit: Annotated[Number, Field(ge=0.01, le=1e6)] = 8.0

    def and_also(self, other: Self) -> Self:
        """The stricter of each setting."""
        theirs, restrictions = other.model_dump(), ("min_cohort", "min_count", "private_only")
        stricter = {name: (max if name in restrictions else min)(own, theirs[name]) for name, own in self}
        both = tuple(name for name in self.name_shared_scans if name in other.name_shared_scans)
        return self.model_copy(update=stricter | {"name_shared_scans": both})


class SiteSettings(WholeFile):
    format: Literal[1] = 1
    name: Name
    atlas: str | None = None
    own_folder: SettingsPath | None = Field(default=None, alias="folder")
    blocks: Blocks[SiteBlock] = Field(default_factory=dict)
    data: Annotated[DataSettings, WrapValidator(with_blocks)]
    privacy: SitePrivacySettings = SitePrivacySettings()
    consortium: MembershipSettings | None = None

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        refuse_outside_blocks(["atlas"] * bool(self.blocks and self.atlas))
        return self

    @property
    def state(self) -> Path:
        """The folder for all that the site keeps: its secret, keys, approvals, weights and logs."""
        return self.own_folder or self.folder / f"{self.name}-state"


class _AnyFile(BaseModel):
    name: object = None


def read_study_or_site(path: str | Path) -> StudySettings:
    """For checking and predicting. A site file becomes a study of that one site's subjects."""
    if read_settings(path, _AnyFile).name is None:
        study = read_settings(path, StudySettings)
        study.local_data()
        return study
    site = read_settings(path, SiteSettings)
    data, least = site.data, max(site.privacy.min_cohort, site.privacy.min_count)
    if data.site:
        data = data.model_copy(update={"keep": {**data.keep, data.site: (site.name,)}})
    blocks = {name: BlockSettings(atlas=block.atlas) for name, block in site.blocks.items()}
    study = StudySettings(
        atlas=site.atlas, blocks=blocks, data=data, privacy=PrivacySettings(min_count=least)
    )
    study._folder = site.folder
    return study
