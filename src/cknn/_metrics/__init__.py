"""One class for each metric: its parameters, its properties, and its kernel in the core."""
