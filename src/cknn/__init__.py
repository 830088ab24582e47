"""Exact k-nearest neighbours, with scikit-learn's interface and a vectorised Cython core."""

__version__ = "0.1.0"
