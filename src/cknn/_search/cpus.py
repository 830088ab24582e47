"""How many threads this process may use."""

import math
import os
import sys


def read(path: str) -> str:  # without pathlib, which would be a fifth of cknn's import time
    try:
        with open(path, "rb") as file:
            return os.fsdecode(file.read())
    except OSError:
        return ""


def container_quota(root: str = "") -> float:
    """The tightest CPU quota, in cores, on this process's control group or one above it."""
    mount = f"{root}/sys/fs/cgroup"
    quota = math.inf
    for line in read(f"{root}/proc/self/cgroup").splitlines():
        _, controllers, path = line.split(":", 2)
        if controllers and "cpu" not in controllers.split(","):  # only version 1 names them
            continue
        names = path.split("/")
        for level in ("/".join(names[: depth + 1]) for depth in range(len(names))):
            words = read(f"{mount}{level}/cpu.max").split() or [
                *read(f"{mount}/cpu{level}/cpu.cfs_quota_us").split(),
                *read(f"{mount}/cpu{level}/cpu.cfs_period_us").split(),
            ]
            if len(words) == 2 and words[0].isdigit():  # "max" and "-1" mean no quota
                quota = min(quota, int(words[0]) / int(words[1]))
    return quota


def openmp_limit() -> float:
    """What joblib or Dask allow their workers. A list has a number for each level of nesting."""
    outermost = os.environ.get("OMP_NUM_THREADS", "").split(",")[0].strip()
    return (outermost.isdecimal() and int(outermost)) or math.inf


# Read once: Dask's Client() later sets the variable to 1 in the user's own process.
LIMIT = math.ceil(min(container_quota(), openmp_limit(), sys.maxsize))


def thread_count(n_jobs: int | None) -> int:
    """None and -1 mean every usable core, -2 all but one, and so on."""
    if n_jobs is not None and n_jobs > 0:
        return n_jobs
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    usable = min(cores, LIMIT)
    return usable if n_jobs is None else max(usable + 1 + n_jobs, 1)
