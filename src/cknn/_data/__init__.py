"""What a model holds and a search reads: rows, their targets, and which of them may answer."""
