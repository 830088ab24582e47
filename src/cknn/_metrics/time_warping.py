"""Dynamic time warping (DTW), between series of any lengths and channels."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np

from cknn import oracle
from cknn._core import kernels
from cknn._data.rows import Rows
from cknn._data.series import SeriesRows
from cknn._input.parameters import is_integer, refuse
from cknn._input.series import read_series
from cknn._input.tables import Manner
from cknn._metrics.base import CompiledMetric
from cknn._types import Integers

NO_WINDOW = 2**48  # No series is as long, and float64 still holds its halves.


def _as_series(params: Mapping[str, Any]) -> Manner:
    axis = params.get("channel_axis")
    if axis is not None and not (is_integer(axis) and axis in (1, 2)):
        refuse("channel_axis", "1, 2 or None", axis)
    return Manner(read_series=partial(read_series, channel_axis=axis))


class TimeWarping(CompiledMetric):
    """Its rows are `SeriesRows`. Only their reader needs `channel_axis`."""

    parameters = ("window", "channel_axis")
    supports_tree = False
    has_slow_oracle = True
    manner = staticmethod(_as_series)

    def __init__(self, name: str, rows: Rows, window: Any = None, channel_axis: Any = None) -> None:
        super().__init__(name, rows)
        if window is not None and (not is_integer(window) or window < 0):
            refuse("window", "a whole number of steps, at least 0, or None", window)
        self.window = NO_WINDOW if window is None else min(int(window), NO_WINDOW)
        self.options["window"] = self.window

    def kernel(self, rows: Rows) -> "kernels.Metric":
        assert isinstance(rows, SeriesRows)
        return kernels.TimeWarping(len(rows.steps) // rows.shape[0], rows.n_channels, self.window)

    def oracle_neighbors(self, query: Rows, rows: Rows, numbers: Integers) -> list[oracle.Neighbor]:
        (own,), others = _listed(query), _listed(rows.take(numbers))
        distances = [oracle.dtw(own, other, self.window) for other in others]
        return list(zip(distances, numbers.tolist(), strict=True))

    def oracle_steps(self, n_columns: int) -> int:
        """A difference in length widens the band, whatever the window."""
        return n_columns**2


def _listed(rows: Rows) -> list[oracle.Series]:
    assert isinstance(rows, SeriesRows)
    return [series.astype(np.float64).tolist() for series in rows.each()]
