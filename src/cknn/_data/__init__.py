"""The rows in each form that they are held in, and the filter that says which may answer."""
