"""How kernels are compiled, and the record types that they work on."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any, TypeAlias, TypeVar, cast

import numba
import numpy as np
from numba.core import event
from numpy.typing import NDArray

from trimtab.scoring.kernels.jit_cache import KernelCache
from trimtab.scoring.kernels.jit_inner import compile_inner, with_inner_twin
from trimtab.scoring.kernels.jit_target import resolve_auto_target

Record: TypeAlias = Any  # one row of a record array; kernels pass it by pointer
Records: TypeAlias = NDArray[Any]
_Function = TypeVar("_Function", bound=Callable[..., Any])
_OPTIONS: dict[str, Any] = {"error_model": "numpy", "no_cfunc_wrapper": True, "_nrt": False}
_BLOCK_ROWS = 2048

resolve_auto_target()
if numba.config.DISABLE_JIT:
    np.seterr(all="ignore")  # compiled code wraps around, and divides by zero, in silence


class _PlainRecord(np.record):  # type: ignore[misc]
    """A row for kernels that run as plain Python. As in compiled code, a field `mean` hides the method."""

    def __getattribute__(self, name: str) -> Any:
        is_field = name in (np.void.__getattribute__(self, "dtype").fields or ())
        return self[name] if is_field else super().__getattribute__(name)


def record(**fields: Any) -> np.dtype[Any]:
    """Return a row type whose fields read as attributes, compiled or not."""
    row = _PlainRecord if numba.config.DISABLE_JIT else np.record
    return np.dtype((row, np.dtype(list(fields.items()), align=True)), align=True)


def record_of(**values: float) -> Record:
    """Return one row that holds `values`: flags and whole numbers as they are, and the rest as floats."""
    kinds = {bool: "?", int: "i8"}
    row = record(**{name: kinds.get(type(value), "f8") for name, value in values.items()})
    return np.array([tuple(values.values())], row)[0]


def offset_of(row: np.dtype[Any], field: str) -> int:
    """Return how many bytes of a row lie before a field."""
    assert row.fields
    return int(row.fields[field][1])


def fill(rows: Records, **columns: NDArray[Any]) -> None:
    """Write fields of the first rows. Going block by block, it fetches each row from memory once."""
    for first in range(0, max(map(len, columns.values())), _BLOCK_ROWS):
        block = rows[first : first + _BLOCK_ROWS]
        for name, column in columns.items():
            part = column[first : first + _BLOCK_ROWS]
            block[name][tuple(map(slice, part.shape))] = part


def kernel(function: _Function) -> _Function:
    """Compile a function that allocates nothing, which spares every call its reference counting."""
    return cast(_Function, with_inner_twin(_compile(function), inner_kernel(function)))


def vector_kernel(function: _Function) -> _Function:
    """Compile a kernel whose sums may be reordered for SIMD. NaN and infinity keep their meaning."""
    return _compile(function, fastmath={"reassoc", "contract", "arcp", "nsz"})


def threaded_kernel(function: _Function) -> _Function:
    """Compile a long kernel so that other threads can run meanwhile."""
    return _compile(function, nogil=True)


def inner_kernel(function: _Function) -> _Function:
    """Compile a kernel that only kernels call, which takes a fraction of the time."""
    # Unless told, numba passes `forceinline` down, and copies all that a hot kernel calls to every call site.
    return cast(_Function, compile_inner(function, forceinline=False, **_OPTIONS))


def compact_kernel(function: _Function) -> _Function:
    """Compile a large inner kernel once, however many callers it has, and optimise it for size."""
    return cast(_Function, compile_inner(function, compact=True, forceinline=False, **_OPTIONS))


def hot_kernel(function: _Function) -> _Function:
    """Compile an inner kernel into its callers, where the call would cost more than the work."""
    return cast(_Function, compile_inner(function, forceinline=True, **_OPTIONS))


@contextmanager
def announcing(announce: Callable[[], object]) -> Iterator[None]:
    """Call `announce` once, if a kernel turns out not to be in the cache."""
    once = cache(announce)

    class Listener(event.Listener):  # type: ignore[misc]
        def on_start(self, _: object) -> None:
            once()

        def on_end(self, _: object) -> None:
            pass

    with event.install_listener("numba:compile", Listener()):
        yield


def _compile(function: _Function, **options: Any) -> _Function:
    if numba.config.DISABLE_JIT:
        return function
    dispatcher: Any = numba.njit(**_OPTIONS, **options)(function)
    dispatcher._cache = KernelCache(function)
    return cast(_Function, dispatcher)
