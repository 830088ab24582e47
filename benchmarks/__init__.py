"""Times cknn beside other exact libraries. See ``python -m benchmarks --help``."""
