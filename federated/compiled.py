"""The one way in which kernels are compiled. Their cache only saves time, so no fault of it stops a study."""

import os
import threading
from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import cache, cached_property, partial
from pathlib import Path
from typing import Any

from federated.errors import InputError
from federated.storage.caches import cache_folder, is_writable
from federated.storage.locks import exclusive

_CONFIGURING = threading.Lock()  # Numba's settings are global, and sites may be threads
_WAIT_SECONDS = 120.0  # to wait for another process that compiles the same kernel, and may have been stopped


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
                compiled._cache = cache = _Cache(function)
                lock = Path(cache.cache_path, f"{function.__module__}.{function.__name__}")
                compiled.compile = partial(_compile_alone, compiled.compile, lock)
        finally:
            config.CACHE_DIR = chosen  # type: ignore[attr-defined]
    return compiled


def _compile_alone(compile_or_load: Callable[[Any], Any], lock: Path, signature: Any) -> Any:
    """One process compiles a kernel, and the others then load it.

    Numba's cache has no lock, so two signatures that were saved at once could also share one file.
    """
    from numba.core.compiler_lock import global_compiler_lock

    with global_compiler_lock, ExitStack() as held:  # in this order, or two threads could wait for each other
        with suppress(OSError, InputError):
            lock.mkdir(exist_ok=True)
            held.enter_context(exclusive(lock, _WAIT_SECONDS))
        return compile_or_load(signature)


def keeps_compiled_code() -> bool:
    return _place(os.environ.get("NUMBA_CACHE_DIR", ""), Path(__file__).parent) is not None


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
