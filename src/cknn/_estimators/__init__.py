"""The public estimators and functions, and their base classes."""
