"""The search kernels, compiled once for each instruction set."""
