"""Each `measure_` function takes a `Workspace`, and yields the rows of a table."""
