"""Dynamic time warping (DTW), between series of one length."""

from collections.abc import Mapping
from typing import Any

from cknn._core import kernels
from cknn._data.rows import Rows
from cknn._input.containers import headers_of
from cknn._input.parameters import is_integer, refuse
from cknn._input.tables import Adapter
from cknn._metrics.base import CompiledMetric
from cknn._types import Data


class TimeWarping(CompiledMetric):
    parameters = ("window",)
    supports_tree = False
    has_slow_oracle = True

    def __init__(self, name: str, rows: Rows, window: Any = None) -> None:
        super().__init__(name, rows)
        self.window: int = rows.shape[1] - 1
        if window is not None:
            if not is_integer(window) or window < 0:
                refuse("window", "a whole number of steps, at least 0, or None", window)
            self.window = min(self.window, int(window))
        self.options["window"] = self.window

    @classmethod
    def adapter(cls, name: str, params: Mapping[str, Any]) -> Adapter:
        return _one_channel

    def kernel(self, rows: Rows) -> "kernels.Metric":
        return kernels.TimeWarping(rows.shape[1], self.window)

    def oracle_steps(self, n_columns: int) -> int:
        return n_columns * min(2 * self.window + 1, n_columns)


def _one_channel(table: Data, rows: Rows) -> Rows:
    """Columns of vectors are laid end to end, so a path would match steps of different columns."""
    headers = headers_of(table) or []
    if 1 < len(headers) != rows.shape[1]:
        raise ValueError(
            f"dtw compares series of one channel, but the table has {len(headers)} columns, with a "
            "series in each cell of at least one. Select a single column of series."
        )
    return rows
