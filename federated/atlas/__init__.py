"""Atlases: where the regions are, and what they are called."""

from federated.atlas.atlas import Atlas
from federated.atlas.loading import BUILT_IN, load_atlas

__all__ = ["BUILT_IN", "Atlas", "load_atlas"]
