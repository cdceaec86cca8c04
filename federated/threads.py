"""Control of BLAS's threads."""

from functools import cache

from threadpoolctl import ThreadpoolController


@cache
def blas() -> ThreadpoolController:
    """Looking for the libraries takes milliseconds, so it is done once."""
    import scipy.linalg  # noqa: F401 - SciPy has its own BLAS, which must be loaded to be found

    return ThreadpoolController().select(user_api="blas")
