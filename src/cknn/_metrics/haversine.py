"""The great-circle distance between (latitude, longitude) pairs, in radians."""

import math

import numpy as np

from cknn._core import kernels
from cknn._data.rows import Rows
from cknn._errors import warn
from cknn._metrics.base import CompiledMetric
from cknn._types import Floats


class Haversine(CompiledMetric):
    def __init__(self, name: str, rows: Rows) -> None:
        super().__init__(name, rows)
        if rows.shape[1] != 2:
            raise ValueError(
                f"haversine needs two columns, latitude and longitude, but X has {rows.shape[1]}."
            )

    def kernel(self, rows: Rows) -> "kernels.Metric":
        return kernels.Haversine()

    def why_unusable(self, row: Floats) -> str:
        return (
            f"is ({row[0]:g}, {row[1]:g}), but the haversine metric needs radians, in the column "
            "order (latitude, longitude). A latitude lies within pi/2 of 0, and a longitude within "
            "64. If these are degrees, convert them with numpy.radians."
        )

    def warn_of_radii(self, radii: float | Floats) -> None:
        largest = np.max(radii, initial=0, where=radii < math.inf)
        if largest > math.pi * (1 + 1e-6):  # pi itself may have been rounded up
            warn(
                f"A radius of {largest:g} holds the whole sphere, since haversine distances are "
                "angles of at most pi. Divide kilometres by 6371.0088, or miles by 3958.7613."
            )
