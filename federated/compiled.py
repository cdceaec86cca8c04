"""The one way in which kernels are compiled. Their cache only saves time, so no fault of it stops a study."""

import threading
from collections.abc import Callable
from contextlib import suppress
from functools import cache, cached_property, partial
from pathlib import Path
from typing import Any

from federated.storage.caches import cache_folder, is_writable

_CONFIGURING = threading.Lock()  # Numba's settings are global, and sites may be threads


class _Kernel:
    """Numba is imported at the first call, so that a command which runs no kernel does not wait for it."""

    def __init__(self, function: Callable[..., Any], **options: Any) -> None:
        self._function, self._options = function, options

    def __call__(self, *args: Any, **named: Any) -> Any:
        return self.compiled(*args, **named)

    @cached_property
    def compiled(self) -> Any:
        with _CONFIGURING:
            return _compile(self._function, **self._options)

    @property
    def _numba_type_(self) -> Any:
        """By which Numba knows it when another kernel calls it."""
        return self.compiled._numba_type_


def _compile(function: Callable[..., Any], **options: Any) -> Any:
    import numba
    from numba.core import config
    from numba.core.caching import FunctionCache

    class _Cache(FunctionCache):
        def load_overload(self, *args: Any) -> Any:
            with suppress(Exception):  # another user's file, or one that a crash cut short
                return super().load_overload(*args)

        def save_overload(self, *args: Any) -> None:
            with suppress(Exception):  # the same, or a full disk
                super().save_overload(*args)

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
kernel = partial(_Kernel, error_model="numpy", fastmath={"reassoc", "contract", "nsz", "nnan"})
kernel_with_nan = partial(_Kernel, fastmath={"reassoc", "contract"})
