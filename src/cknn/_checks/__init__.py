"""Every check of input, with its message, and the check of results against the oracle."""
