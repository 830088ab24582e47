"""Generate points.csv and points_query.csv: two classes, and a query whose label turns on K."""

import sys
from pathlib import Path

import numpy as np

CENTRES = np.array([[17, 19], [33, 31]])
SPREAD = 8
ROWS = 60


def flips(points, classes, query):
    """Whether class 1 wins 3 to 2 at K = 5 and loses 3 to 4 at K = 7, by margins one can see."""
    distances = np.linalg.norm(points - query, axis=1)
    order = np.argsort(distances)
    votes, gaps = np.cumsum(classes[order]), np.diff(distances[order])
    return votes[4] == votes[6] == 3 and min(gaps[4], gaps[6]) > 0.6 and distances.min() > 1.5


def main(folder):
    rng = np.random.default_rng(1)
    classes = np.arange(ROWS) % 2
    points = rng.normal(CENTRES[classes], SPREAD).clip(0, 50).round(1)
    candidates = ((x, y) for x in range(10, 41) for y in range(10, 41))
    query = next(query for query in candidates if flips(points, classes, query))
    table = np.column_stack([points, classes])
    np.savetxt(folder / "points.csv", table, "%g", ",", header="x,y,class", comments="")
    np.savetxt(folder / "points_query.csv", [query], "%g", ",", header="x,y", comments="")


if __name__ == "__main__":
    main(Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).parent)
