"""The engines that metrics ask for by name, in `Metric.own_engine`."""

from typing import Any

from cknn._engines.base import Engine
from cknn._engines.bits import BitEngine
from cknn._engines.dense import DenseRows
from cknn._engines.envelopes import EnvelopeEngine
from cknn._engines.function import FunctionEngine
from cknn._types import Rows


def open_own_engine(
    name: str, rows: Rows, metric: Any, copy: bool, n_jobs: int | None
) -> tuple[Rows, Engine]:
    """The rows in the form in which the engine holds them, and the engine."""
    if name == "envelopes":
        dense = DenseRows(rows, metric, copy, lazy=False, n_jobs=n_jobs)
        return dense.array, EnvelopeEngine(dense, 0, len(rows))
    if name == "bits":
        bits = BitEngine(rows, metric, copy, n_jobs)
        return bits.rows, bits
    function = FunctionEngine(rows, metric, copy)
    return function.rows, function
