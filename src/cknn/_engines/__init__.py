"""The engines: each builds one kind of index, and starts the core's searches of it."""
