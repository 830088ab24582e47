"""Minkowski distances in a box whose opposite faces are joined, as simulations use."""

import math

import numpy as np

from cknn._data.rows import Rows
from cknn._metrics.minkowski import Minkowski
from cknn._types import Floats


class Periodic(Minkowski):
    """Only `cknn.spatial` makes these, since only the k-d tree can search them: its kernel is the
    plain one, which the search gives the shorter gaps. Rows and queries are float64, in the box."""

    def __init__(self, rows: Rows, p: float, boxsize: Floats) -> None:
        super().__init__("minkowski", rows, p)
        self.name, self.options["boxsize"] = "periodic", boxsize
        self.periods = np.where(boxsize > 0, boxsize, math.inf)
