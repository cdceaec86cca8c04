"""How the sites on one machine share its cores."""

import os
from functools import cache

from threadpoolctl import ThreadpoolController


def available_cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def sites_at_once(n_sites: int) -> int:
    return min(available_cores(), n_sites)


def threads_per_site(n_sites: int) -> int:
    return max(1, available_cores() // n_sites)


@cache
def blas() -> ThreadpoolController:
    """Looking for the libraries takes milliseconds, so it is done once."""
    import scipy.linalg  # noqa: F401 - SciPy has its own BLAS, which must be loaded to be found

    return ThreadpoolController().select(user_api="blas")
