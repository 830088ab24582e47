"""Reading and checking what users pass: tables, targets and parameters."""
