"""The one way in which kernels are compiled. Their cache only saves time, so no fault of it stops a study."""

from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from typing import Any

import numba
from numba.core import config
from numba.core.caching import FunctionCache

from federated.storage.caches import cache_folder, is_writable


class _Cache(FunctionCache):
    def load_overload(self, *args: Any) -> Any:
        with suppress(Exception):  # another user's file, or one that a crash cut short
            return super().load_overload(*args)

    def save_overload(self, *args: Any) -> None:
        with suppress(Exception):  # the same, or a full disk
            super().save_overload(*args)


def _compile(function: Callable[..., Any], **options: Any) -> Any:
    compiled: Any = numba.njit(nogil=True, **options)(function)
    chosen = config.CACHE_DIR  # type: ignore[attr-defined]
    if (folder := _place(chosen, Path(function.__code__.co_filename).parent)) is not None:
        config.CACHE_DIR = folder  # type: ignore[attr-defined]
        try:
            with suppress(RuntimeError):  # Numba cannot write there after all
                compiled._cache = _Cache(function)
        finally:
            config.CACHE_DIR = chosen  # type: ignore[attr-defined]
    return compiled


@cache
def _place(chosen: str, package: Path) -> str | None:
    """The user's choice; or "" for beside the code; or a private folder; or None."""
    if chosen and is_writable(Path(chosen)):
        return chosen
    if is_writable(package / "__pycache__", 0o777):
        return ""
    return str(folder / "numba") if (folder := cache_folder()) else None


# Sums may be reordered, so that they vectorise; infinities keep their meaning.
kernel = partial(_compile, error_model="numpy", fastmath={"reassoc", "contract", "nsz", "nnan"})
kernel_with_nan = partial(_compile, fastmath={"reassoc", "contract"})
