"""How many threads this process may use."""

import math
import os
import sys

from cknn import _threadpoolctl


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


def python_limit() -> float:
    """What Python itself reads from version 3.13 on."""
    count = os.environ.get("PYTHON_CPU_COUNT", "")
    return (count.isdecimal() and int(count)) or math.inf


# Read once: Dask's Client() later sets OMP_NUM_THREADS to 1 in the user's own process.
LIMIT = math.ceil(min(container_quota(), openmp_limit(), python_limit(), sys.maxsize))


def usable_cores() -> int:
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    return max(min(cores, LIMIT, _threadpoolctl.limit), 1)


def thread_count(n_jobs: int | None) -> int:
    """-1 means every usable core, -2 all but one, and so on. None is -1, or what an enclosing
    `joblib.parallel_config` says."""
    if n_jobs is not None and n_jobs > 0:
        return n_jobs
    if n_jobs is None and (joblib := sys.modules.get("joblib.parallel")) is not None:
        # If it heeded a preference for threads, joblib would report 1 whatever `n_jobs` is set to.
        n_jobs = joblib.get_active_backend(prefer=None, require=None)[1]
    usable, n_jobs = usable_cores(), n_jobs or -1
    return min(usable, n_jobs) if n_jobs > 0 else max(usable + 1 + n_jobs, 1)
