"""Check that the scan and the formula keep their sums in registers, with no help from the compiler.

MSVC does not unroll the loops over a tile, and has no pragma for that. GCC is made to behave alike,
and its assembly is read. Arguments name instruction sets. By default, all are checked for which a
GCC is installed: `x86_64-linux-gnu-gcc` or `aarch64-linux-gnu-gcc`.
"""

import os
import re
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

ROOT = Path(__file__).parents[1]
sys.path.insert(0, str(ROOT))
import setup  # noqa: E402

COMPILERS = {"x86": "x86_64-linux-gnu-gcc", "arm": "aarch64-linux-gnu-gcc"}
PRODUCT = re.compile(r"\b(vpdpbusd|vpmaddubsw|sdot|sadalp)\s")
FORMULA = re.compile(r"(?ms)^\w+Norm_distances:$.*?\.cfi_endproc")
VECTOR_ON_STACK = re.compile(r"^\tv.*\(%r[sb]p\b|^\t(ld|st)\w+\t[q{].*\[(sp|x29)\b", re.MULTILINE)
# With -fwhole-program, GCC compiles only what these reach, which is the scan under L2 and the
# formulas of the norms.
PROBES = """
#define KERNEL(name) __pyx_f_4cknn_5_core_7kernels_##name
#define KEPT __attribute__((externally_visible))
KEPT const int tile_size = TILE_QUERIES * TILE_VECTORS;
KEPT void scan_strips(int n_queries, void *strips, void *codes, void *hits) {
    KERNEL(scan_strips)(__pyx_e_4cknn_5_core_7kernels_L2_CODES, n_queries, strips, codes, hits);
}
KEPT void *others[] = {KERNEL(scan_strips_for_chosen), KERNEL(flag_strips)};
KEPT void *formulas[] = {KERNEL(9PlainNorm_distances), KERNEL(12WeightedNorm_distances)};
"""
N_PROBES = 3


def assembly(code, isa):
    family, flags, _ = setup.INSTRUCTION_SETS[isa]
    command = [
        *[COMPILERS[family], "-O3", "--param=max-completely-peel-times=0", "-fwhole-program"],
        *[*setup.UNIX_FLAGS, *setup.GCC_FLAGS, *flags, "-fwrapv", "-fPIC"],
        *[f"-DCKNN_{isa.upper()}", "-DCYTHON_NO_PYINIT_EXPORT", "-DNDEBUG"],
        *[f"-I{setup.CORE}", f"-I{sysconfig.get_path('include')}", "-S", "-xc", "-", "-o", "-"],
    ]
    return subprocess.check_output(command, input=code + PROBES, text=True)


def inner_loops(text):
    """Each stretch from a label to a jump back to it, with no other label between."""
    for label, block in re.findall(r"(?ms)^(\.L\d+):$(.*?)(?=^\.L\d+:|\Z)", text):
        if jump := re.search(rf"{re.escape(label)}$", block, re.MULTILINE):
            yield block[: jump.start()]


def fault(text):
    tile_size = int(re.search(r"tile_size:\s+\.\w+\s+(\d+)", text)[1])
    tiles = [loop for loop in inner_loops(text) if len(PRODUCT.findall(loop)) >= tile_size]
    if len(tiles) < N_PROBES:
        return f"only {len(tiles)} of {N_PROBES} inner loops hold all {tile_size} sums of a tile"
    if not (formulas := [*inner_loops("".join(FORMULA.findall(text)))]):
        return "the formulas' loops were not found"
    if spills := sum(len(VECTOR_ON_STACK.findall(loop)) for loop in tiles + formulas):
        return f"the inner loops move vectors to or from the stack {spills} times"
    return None


def main(asked):
    os.chdir(ROOT)
    for file in [*setup.CORE.rglob("*.h"), *setup.CORE.rglob("*.pxi")]:
        if re.search(r"(?i)pragma.*unroll", file.read_text(encoding="utf-8")):
            sys.exit(f"{file} has an unrolling pragma, which MSVC would not follow")
    families = [family for family, compiler in COMPILERS.items() if shutil.which(compiler)]
    possible = [isa for isa, (family, *_) in setup.INSTRUCTION_SETS.items() if family in families]
    if not possible or not set(asked) <= set(possible):
        sys.exit(f"The instruction sets for which a GCC is installed are: {possible}")
    code = setup.translated("kernels").read_text(encoding="utf-8")
    has_failed = False
    for isa in asked or possible:
        found = fault(assembly(code, isa))
        print(f"{isa}: {found or 'the sums stay in registers'}", flush=True)
        has_failed |= found is not None
    return int(has_failed)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
