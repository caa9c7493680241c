"""Inner kernels that are built once, however many callers they have.

numba passes `forceinline` down, so all that a hot kernel calls is otherwise copied into every call site.
"""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

from trimtab.scoring.jit import _OPTIONS
from trimtab.scoring.jit_inner import _Compiler, compile_inner

_Function = TypeVar("_Function", bound=Callable[..., Any])


def compact_kernel(function: _Function) -> _Function:
    """An inner kernel that is never inlined, and is optimised for size."""
    dispatcher = compile_inner(function, forceinline=False, **_OPTIONS)
    if not numba.config.DISABLE_JIT:
        dispatcher._compiler.pipeline_class = _CompactCompiler
    return cast(_Function, dispatcher)


class _CompactCompiler(_Compiler):
    def compile_extra(self, function: Callable[..., Any]) -> Any:
        result = super().compile_extra(function)
        compiled = result.library.get_function(result.fndesc.llvm_func_name)
        compiled.add_function_attribute("noinline")
        compiled.add_function_attribute("optsize")
        return result
