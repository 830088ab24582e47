"""The search kernels, compiled once for each instruction set."""

# mypy: disable-error-code="attr-defined"
# ruff: noqa: F401


def _show_builds_to_bundlers() -> None:
    """Never called. PyInstaller and its like bundle only what an import statement names."""
    from cknn._core.isa import avx2, avx512, avx512vnni, avxvnni, baseline, neon, neondot
