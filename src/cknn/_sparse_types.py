"""SciPy is retiring its sparse matrices, such as `csr_matrix`, in favour of sparse arrays.

cknn makes a matrix only where its user expects one, and an array in its place once SciPy has none.
"""

from typing import Any, TypeAlias

Csr: TypeAlias = Any  # SciPy's matrices and arrays have no type annotations


def sparse_type(name: str) -> Any:
    """The class of this name in `scipy.sparse`, or the one that has succeeded it."""
    from scipy import sparse

    return getattr(sparse, name, None) or getattr(sparse, name.replace("_matrix", "_array"))
