"""What a sample says about columns that may have gaps. It shapes the index, so a poor sample costs
only time."""

from typing import NamedTuple

import numpy as np

from cknn._data.rows import Rows
from cknn._types import Floats, Mask

SAMPLED_ROWS = 1024
# In up to so many columns, it pays to give rows with gaps cells of their own. In more, the patterns
# of gaps outnumber the cells.
FEW_COLUMNS = 8


class Survey(NamedTuple):
    """Each field has an entry for each column."""

    lows: Floats
    medians: Floats
    highs: Floats
    has_nan: Mask
    gap_values: Floats | None  # what the partition takes NaN for, if it is to set such rows apart
    # A gap makes its box infinite in that column. So unless the rows with gaps are set apart, only
    # full columns give bounds.
    gives_bounds: Mask


def survey(rows: Rows, marker: float = np.nan) -> Survey:
    """The partition reads the rows as they are stored, so it sets apart no gaps but NaN."""
    sample = rows.to_dense()[:: rows.shape[0] // SAMPLED_ROWS + 1].astype(np.float64)
    has_marker = (sample == marker).any(axis=0)
    sample.sort(axis=0)  # Sorting puts NaN last.
    lasts = np.count_nonzero(sample == sample, axis=0) - 1
    marks = np.take_along_axis(sample, np.outer([0, 1, 2], lasts) // 2, axis=0)
    lows, medians, highs = np.nan_to_num(marks).clip(-1e300, 1e300)
    has_nan = np.isnan(sample[-1])
    sets_gaps_apart = rows.shape[1] <= FEW_COLUMNS and has_nan.any()
    gap_values = 2 * highs - lows + (highs == lows) if sets_gaps_apart else None
    gives_bounds = (~has_nan | sets_gaps_apart) & ~has_marker
    return Survey(lows, medians, highs, has_nan, gap_values, gives_bounds)
