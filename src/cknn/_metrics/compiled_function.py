"""A compiled function of the user's, which the core calls through its address, without the GIL."""

import re
import sys
from typing import Any, NoReturn

import numpy as np

from cknn._core import kernels
from cknn._data.rows import Rows, SparseRows
from cknn._errors import ParameterError
from cknn._metrics.external import PairwiseMetric
from cknn._types import Floats

SIGNATURE = "double (const double*, const double*, intptr_t)"
POINTER_BYTES = np.dtype(np.intp).itemsize
# The ways in which C, Cython and SciPy spell a signed integer as wide as a pointer.
COUNT_TYPES = {"intptr_t", "npy_intp", "Py_ssize_t", "ssize_t", "ptrdiff_t"} | {
    name
    for name, code in {"int": "i", "long": "l", "longlong": "q", "int64_t": "i8"}.items()
    if np.dtype(code).itemsize == POINTER_BYTES
}


class CompiledFunction(PairwiseMetric):
    is_portable = False

    def __init__(self, function: Any, params: dict[str, Any], rows: Rows) -> None:
        super().__init__("function", rows)
        if params:
            raise ParameterError(f"A compiled metric, {SIGNATURE}, takes no metric_params.")
        if isinstance(rows, SparseRows):
            raise ValueError("A compiled metric needs dense rows. Pass X.toarray().")
        self.function = function  # This keeps its code alive.
        self.address = _address_of(function) or 0
        if not self.address:
            raise ParameterError("The compiled metric is a null pointer.")

    def pairwise(self, queries: Rows, rows: Rows) -> Floats:
        values = as_doubles(rows)
        return np.array(
            [kernels.call_function(self.address, q, values) for q in as_doubles(queries)]
        )


def as_doubles(rows: Rows) -> Floats:
    """Rows as the function takes them."""
    return np.require(rows.to_dense(), np.float64, ["C", "A", "E"])


def is_compiled(metric: object) -> bool:
    """Nothing is imported for this: whoever has such a function has its module already."""
    return any(
        isinstance(metric, getattr(sys.modules.get(module), name, ()))
        for module, name in [
            ("ctypes", "_CFuncPtr"),
            ("numba.core.ccallback", "CFunc"),
            ("scipy", "LowLevelCallable"),
        ]
    )


def _address_of(function: Any) -> int | None:
    """A call through a wrong signature could crash or give nonsense, so that is checked first."""
    import ctypes

    if hasattr(function, "user_data"):  # a LowLevelCallable: a tuple that starts with a capsule
        spelled = re.sub(r"\bconst\b|\s", "", function.signature)
        if spelled not in {f"double(double*,double*,{count})" for count in COUNT_TYPES}:
            _refuse(f"this one is {function.signature}")
        if function.user_data is not None:
            _refuse("so it cannot be given the user_data of this one")
        return kernels.capsule_address(tuple.__getitem__(function, 0))
    function = getattr(function, "ctypes", function)  # A numba function wraps a ctypes one.
    row, types = ctypes.POINTER(ctypes.c_double), [function.restype, *(function.argtypes or ())]
    if function.argtypes is None:
        _refuse("and this one's argtypes and restype must be set to say so")
    if types != [ctypes.c_double, row, row, ctypes.c_ssize_t]:
        result, *arguments = (getattr(each, "__name__", str(each)) for each in types)
        _refuse(f"this one is {result} ({', '.join(arguments)})")
    if function._flags_ & ctypes.PYFUNCTYPE(None)._flags_ & ~ctypes.CFUNCTYPE(None)._flags_:
        _refuse("called without the GIL, which a function from PyDLL or PYFUNCTYPE needs")
    return ctypes.cast(function, ctypes.c_void_p).value


def _refuse(reason: str) -> NoReturn:
    raise ParameterError(f"A compiled metric must have the signature {SIGNATURE}: {reason}.")
