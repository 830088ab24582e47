"""From the flat form in which a search answers to the forms that scikit-learn's users expect."""

import sys
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cknn._types import Integers, Neighbors


def split(values: NDArray[Any], offsets: Integers) -> NDArray[np.object_]:
    """An array that holds one array for each query."""
    parts = (values[start:stop] for start, stop in pairwise(offsets.tolist()))
    return np.fromiter(parts, dtype=object, count=len(offsets) - 1)


def wants_sparse_arrays() -> bool:
    """scikit-learn's setting, which holds only for the thread that made it."""
    sklearn = sys.modules.get("sklearn")
    return sklearn is not None and sklearn.get_config().get("sparse_interface") == "sparray"


def as_graph(found: Neighbors, n_rows: int, mode: str, as_array: bool | None = None) -> Any:
    """A CSR matrix whose rows keep the neighbours' order, and store distances of 0 too."""
    from scipy import sparse

    wants_array = wants_sparse_arrays() if as_array is None else as_array
    values = found.distances if mode == "distance" else np.ones(len(found.indices))
    shape = (len(found.offsets) - 1, n_rows)
    graph = sparse.csr_matrix((values, found.indices, found.offsets), shape=shape)
    return sparse.csr_array(graph) if wants_array else graph
