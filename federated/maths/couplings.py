"""How the sites' weights are tied together: what each site adds to a sum, and what comes back.

A separate model needs no entry: it is a multitask model of one site, at every site.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Coupling:
    one_model: bool  # all sites hold copies of the same weights and intercept
    summand: Callable[[np.ndarray], np.ndarray]
    size: Callable[[np.ndarray], np.ndarray]  # of a total: the norm that is held against λ
    answer: Callable[[np.ndarray, np.ndarray], np.ndarray]  # from the total and its `shrinkage`
    weights: Callable[[np.ndarray, np.ndarray], np.ndarray]  # a site's v2, from its t and the answer

    def copies(self, n_sites: int) -> int:
        """How many sites carry a share of each weight's penalty."""
        return n_sites if self.one_model else 1


CROSS_SITE = {
    "multitask": Coupling(
        one_model=False,
        summand=np.square,
        size=np.sqrt,
        answer=lambda total, factor: factor,
        weights=np.multiply,
    ),
    "pooled": Coupling(
        one_model=True,
        summand=np.asarray,
        size=np.abs,
        answer=np.multiply,
        weights=lambda t, answer: answer.copy(),
    ),
}


def shrinkage(size: np.ndarray, threshold: np.ndarray | float, divisor: np.ndarray | float) -> np.ndarray:
    """The factor of vsoft (Algorithm 1, line 10), over `divisor`. Times `size`, it is the weights' size."""
    return np.maximum(size - threshold, 0) / (np.maximum(size, 1e-30) * divisor)
