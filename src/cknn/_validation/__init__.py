"""Checks of what users pass: parameters, tables, targets and values."""
