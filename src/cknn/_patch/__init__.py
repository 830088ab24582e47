"""Answering the searches of scikit-learn's own estimators. Read `switch.py` first."""
