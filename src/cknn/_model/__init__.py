"""A fitted model apart from its estimator: its training data, its state and its parameters."""
