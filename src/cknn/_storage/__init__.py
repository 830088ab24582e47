"""The stored form of models and trees, and the readers of its earlier formats."""
