"""The seventeen headline workloads. ``WORKLOADS[name](folder)`` makes a job."""

from .jobs import blobs, real

WORKLOADS = {
    "cities": lambda folder: real(folder, "cities", k=11),
    "building3d": lambda folder: real(folder, "building3d", k=10),
    "skin": lambda folder: real(folder, "skin"),
    "shuttle": lambda folder: real(folder, "shuttle"),
    "letter": lambda folder: real(folder, "letter"),
    "covertype": lambda folder: real(folder, "covertype_93k"),
    "sift": lambda folder: real(folder, "sift", 10_000, k=10),
    "zip": lambda folder: real(folder, "zip"),
    "fashion": lambda folder: real(folder, "fashion_mnist", 5_000),
    "minilm": lambda folder: real(folder, "minilm", 3_000, k=10, metric="cosine").astype("float32"),
    "blobs2": lambda _: blobs(1_000_000, 2, 200_000, "float64", k=11),
    "blobs8": lambda _: blobs(100_000, 8, 20_000, "float64"),
    "blobs16": lambda _: blobs(100_000, 16, 10_000),
    "blobs128": lambda _: blobs(100_000, 128, 5_000, k=10),
    "blobs768-cosine": lambda _: blobs(50_000, 768, 5_000, k=10, metric="cosine"),
    "blobs64-k100": lambda _: blobs(100_000, 64, 5_000, k=100),
    "blobs64-manhattan": lambda _: blobs(50_000, 64, 5_000, metric="manhattan"),
}
SUBJECTS = {
    "cities": "Places on a map",
    "building3d": "3-D scan of a building",
    "skin": "Pixel colours",
    "shuttle": "Shuttle records",
    "letter": "Printed letters",
    "covertype": "Forest cover",
    "sift": "Image descriptors",
    "zip": "Handwritten digits",
    "fashion": "Images of clothes",
    "minilm": "Sentence embeddings",
    **{name: "Generated clusters" for name in WORKLOADS if name.startswith("blobs")},
}


def caption(name, job):
    """A job's label in the chart, for a reader who does not know its name."""
    rows, columns = job.X.shape[:2]
    wanted = f"radius {job.radius}" if job.by_radius else f"K = {job.k}"
    metric = "" if job.metric == "euclidean" else f", {job.metric}"
    return f"{SUBJECTS.get(name, name)}\n{rows:,} rows of {columns:,} columns, {wanted}{metric}"
