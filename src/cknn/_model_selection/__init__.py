"""Choosing K by cross-validation, with one search of each fold for all values of K."""
