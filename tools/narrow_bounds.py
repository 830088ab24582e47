"""Show that the campaign bites: narrow each error bound in a copy of the source, and see it fail.

The copy is compiled once, with every bound multiplied by a share that can be set while it runs.
For each bound, this prints the least narrowing that random cases caught.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
from functools import cache
from importlib import import_module
from pathlib import Path

import numpy as np
from bounds import BOUNDS

ROOT = Path(__file__).parents[1]
NARROWINGS = {"removed": 0.0, "halved": 0.5, "by 10%": 0.9, "by 1%": 0.99, "by 0.01%": 0.9999}
NUMBERED = list(enumerate((path, bound) for path, bounds in BOUNDS.items() for bound in bounds))
SHARES = f"""
cdef extern from * nogil:
    "static double shares[] = {{{"1, " * len(NUMBERED)}}};"
    double* shares

def get_share(int number):
    return shares[number]

def set_share(int number, double share):
    shares[number] = share
"""


def build_adjustable(copy, isa):
    shutil.copytree(ROOT / "src", copy / "src", ignore=shutil.ignore_patterns("*.so", "*.pyd"))
    for name in ("setup.py", "pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, copy)
    for number, (path, bound) in NUMBERED:
        file = copy / "src/cknn" / path
        source = file.read_text()
        if bound.text not in source:
            sys.exit(f"{path} no longer holds {bound.text!r}: update tools/bounds.py")
        kept = f"kernels.get_share({number})" if file.suffix == ".py" else f"shares[{number}]"
        narrowed = bound.narrowed.format(text=bound.text, kept=kept)
        file.write_text(source.replace(bound.text, narrowed))
    kernels = copy / "src/cknn/_core/kernels.pyx"
    kernels.write_text(SHARES + kernels.read_text())
    command = [sys.executable, "setup.py", "--quiet", "build_ext", "--inplace"]
    subprocess.run(command, cwd=copy, env={**os.environ, "CKNN_BUILD": isa}, check=True)


@cache
def problem(metric, seed):
    return import_module("cases").random_problem(np.random.default_rng(seed), metric)


def fails(bound, seed):
    metrics = bound.metrics.split()
    chosen = problem(metrics[seed % len(metrics)], seed)
    return any(chosen.verdicts(np.random.default_rng(seed), [bound.engine]))


def least_caught(number, bound, n_problems):
    set_share = import_module("cknn._core").kernels.set_share
    caught = None
    for narrowing, share in NARROWINGS.items():
        set_share(number, share)
        seed = next((seed for seed in range(n_problems) if fails(bound, seed)), None)
        set_share(number, 1)
        if seed is None:
            break
        if fails(bound, seed):
            sys.exit(f"{bound.name}: seed {seed} fails with the bound whole")
        caught = narrowing
    return caught


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--problems", type=int, default=1500, help="at most, for each narrowing")
    parser.add_argument("--isa", default="baseline")
    parser.add_argument("--only", nargs="+", default=[""], help="parts of the bounds' names")
    options = parser.parse_args()
    has_gap = False
    with tempfile.TemporaryDirectory() as copy:
        build_adjustable(Path(copy), options.isa)
        sys.path[:0] = f"{copy}/src", str(ROOT / "tests/engines")
        for number, (_, bound) in NUMBERED:
            if not any(part in bound.name for part in options.only):
                continue
            caught = least_caught(number, bound, options.problems)
            missed = "not caught" + (bound.covered_by and f" (covered by {bound.covered_by})")
            print(f"{bound.name:36}{caught or missed}", flush=True)
            has_gap |= not (caught or bound.covered_by)
    return int(has_gap)


if __name__ == "__main__":
    sys.exit(main())
