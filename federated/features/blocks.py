"""Blocks of features that stand side by side, each with what was learnt of it alone."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from federated.errors import in_block
from federated.features.transform import Rows, Step, Transform

MAX_BLOCKS = 16
BLOCKS = "blocks"  # in the place of a measure


@dataclass(frozen=True)
class Block:
    """The fields mean what those of a `SavedModel` do."""

    name: str
    n_features: int
    measure: str | None
    names_digest: str
    centres: np.ndarray | None
    transform: Transform


@dataclass(frozen=True)
class BlockTransform(Transform):
    """Its own `steps` come after those of the blocks. Its rows have a column of `shrinkage` for each."""

    blocks: tuple[Block, ...] = ()

    @property
    def widths(self) -> tuple[int, ...]:
        return tuple(block.n_features for block in self.blocks)

    @property
    def every_step(self) -> tuple[Step, ...]:
        return (*(step for block in self.blocks for step in block.transform.steps), *self.steps)

    def per_unit(self, model: np.ndarray) -> np.ndarray:
        parts = (block.transform.per_unit(np.append(own, 0))[:-1] for block, own in self._split(model[:-1]))
        return np.concatenate([*parts, model[-1:]])

    def adaptation_scales(self, weights: np.ndarray) -> np.ndarray:
        """Each block's weights then move in proportion to their size, whatever its unit."""
        parts = []
        for block, own in self._split(weights):
            scales = np.ones(block.n_features) if block.transform.scales is None else block.transform.scales
            parts.append(scales * np.sqrt(np.count_nonzero(own)) / (np.linalg.norm(own * scales) or 1))
        return np.concatenate(parts)

    def for_new_site(self) -> Self:
        return self._with([block.transform.for_new_site() for block in self.blocks])

    def at_site(self, rows: Rows) -> Self:
        return self._with([block.transform.at_site(own) for block, own in self._rows(rows)])

    def _features(self, rows: Rows) -> np.ndarray:
        parts = []
        for block, own in self._rows(rows):
            with in_block(block.name):
                parts.append(block.transform.apply(own))
        return Transform(self.steps).apply(Rows(np.hstack(parts)))

    def arrays(self) -> dict[str, np.ndarray]:
        return super().arrays() | _numbered([block.transform.arrays() for block in self.blocks])

    def saved_arrays(self) -> dict[str, np.ndarray]:
        centres = [{} if block.centres is None else {"centres": block.centres} for block in self.blocks]
        learnt = [block.transform.saved_arrays() for block in self.blocks]
        return super().saved_arrays() | _numbered(centres) | _numbered(learnt)

    def names(self) -> dict[str, Any]:
        plain = ("name", "n_features", "measure", "names_digest")
        about = [{key: getattr(each, key) for key in plain} | each.transform.names() for each in self.blocks]
        return super().names() | {BLOCKS: about}

    def _split(self, values: np.ndarray) -> Iterator[tuple[Block, np.ndarray]]:
        return zip(self.blocks, np.split(values, np.cumsum(self.widths)[:-1], axis=-1), strict=True)

    def _rows(self, rows: Rows) -> Iterator[tuple[Block, Rows]]:
        for place, (block, features) in enumerate(self._split(rows.features)):
            shrinkage = None if rows.shrinkage is None else rows.shrinkage[:, place]
            yield block, replace(rows, features=np.ascontiguousarray(features), shrinkage=shrinkage)

    def _with(self, transforms: Sequence[Transform]) -> Self:
        pairs = zip(self.blocks, transforms, strict=True)
        return replace(self, blocks=tuple(replace(block, transform=own) for block, own in pairs))


def blocks_of(transform: Transform) -> tuple[Block, ...]:
    return transform.blocks if isinstance(transform, BlockTransform) else ()


def _numbered(arrays: Sequence[Mapping[str, np.ndarray]]) -> dict[str, np.ndarray]:
    return {f"block{place}:{key}": array for place, own in enumerate(arrays) for key, array in own.items()}


def stored_transform(arrays: Mapping[str, np.ndarray], width: int, names: Mapping[str, Any]) -> Transform:
    """From a file or a release, with blocks or without."""
    if not names.get(BLOCKS):
        return Transform.from_arrays(arrays, width, names)
    rest, blocks = dict(arrays), []
    for place, about in enumerate(names[BLOCKS]):
        prefix, size = f"block{place}:", int(about["n_features"])
        own = {key.removeprefix(prefix): rest.pop(key) for key in arrays if key.startswith(prefix)}
        source = about["measure"], str(about["names_digest"]), own.pop("centres", None)
        blocks.append(Block(str(about["name"]), size, *source, Transform.from_arrays(own, size, about)))
    found = replace(BlockTransform.from_arrays(rest, width, names), blocks=tuple(blocks))
    if sum(found.widths) != width or min(found.widths) < 1:
        raise ValueError(f"its blocks do not fit {width} features")
    return found
