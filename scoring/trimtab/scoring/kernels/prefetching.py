"""Asks the processor for memory before a kernel needs it.

Rows of pods and nodes are wide, so a walk over them jumps too far for the processor to foresee, and spends
most of its time waiting. No result depends on these hints.
"""

from typing import Any

import numba
from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic

from trimtab.scoring.kernels.jit import Record, Records, hot_kernel

ROWS_AHEAD = 12
_LINE_BYTES = 64
_TO_READ_SOON = (0, 3, 1)  # in LLVM's terms: a read, into every level of cache, of data


@hot_kernel
def prefetch(start: Record, size_bytes: int) -> None:
    """Fetch the first bytes of a record or an array."""
    for offset_bytes in range(0, size_bytes, _LINE_BYTES):
        _fetch_line(start, offset_bytes)


@hot_kernel
def prefetch_ahead(rows: Records, row: int, size_bytes: int) -> None:
    """Fetch the first bytes of a later row, for a walk that has come to `row`."""
    prefetch(rows[min(row + ROWS_AHEAD, len(rows) - 1)], size_bytes)


def _emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    (kind, _), (start, offset_bytes) = signature.args, arguments
    if isinstance(kind, numba.types.Array):
        start = context.make_array(kind)(context, builder, start).data
    address = builder.gep(builder.bitcast(start, cgutils.voidptr_t), [offset_bytes])
    operands = [address, *map(cgutils.int32_t, _TO_READ_SOON)]
    form = ir.FunctionType(ir.VoidType(), [operand.type for operand in operands])
    builder.call(cgutils.get_or_insert_function(builder.module, form, "llvm.prefetch.p0"), operands)
    return context.get_dummy_value()


def _typed(_: Any, start: Any, offset_bytes: Any) -> Any:
    return numba.void(start, numba.intp), _emit


_fetch_line: Any = (lambda *_: None) if numba.config.DISABLE_JIT else intrinsic(_typed)
