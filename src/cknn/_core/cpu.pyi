SETS: list[str]
