"""The forms in which users get neighbours: a sparse graph, or two tables."""

import sys
from functools import partial

import numpy as np

from cknn._core import kernels
from cknn._index.protocol import Presenter
from cknn._index.results import table_for
from cknn._input.parameters import check_choice
from cknn._sparse_types import Csr, sparse_type
from cknn._types import Array, Block, Neighbors


def check_mode(mode: object) -> str:
    return check_choice("mode", mode, "connectivity", "distance")


def graph_maker(mode: str) -> Presenter:
    """scikit-learn's `sparse_interface` holds only in the thread that set it, so it is read now."""
    sklearn = sys.modules.get("sklearn")
    as_array = sklearn is not None and sklearn.get_config().get("sparse_interface") == "sparray"
    return partial(_as_graph, check_mode(mode), "csr_array" if as_array else "csr_matrix")


def _as_graph(mode: str, container: str, n_numbers: int, found: Neighbors) -> Csr:
    """A CSR matrix whose rows keep the neighbours' order, and store distances of 0 too."""
    values = found.distances if mode == "distance" else np.ones(len(found.indices))
    shape = (len(found.offsets) - 1, n_numbers)
    # Much of scikit-learn refuses 64-bit indices, and a sparse array keeps the type it is given.
    dtype = np.int32 if max(*shape, len(values)) < 2**31 else np.int64
    indices, offsets = (array.astype(dtype, copy=False) for array in (found.indices, found.offsets))
    return sparse_type(container)((values, indices, offsets), shape=shape)


def as_tables(k: int, n_numbers: int, found: Neighbors) -> list[Array]:
    """The distances and the rows, with K columns. A missing neighbour follows the last row."""
    n_queries = len(found.offsets) - 1
    if len(found.indices) < n_queries * k:
        block, found = Block(slice(0, n_queries), found), table_for(n_queries, k, n_numbers)
        kernels.place(found, block)
    return [found.distances.reshape(-1, k), found.indices.reshape(-1, k)]
