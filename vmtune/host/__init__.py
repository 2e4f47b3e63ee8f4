"""The description of a machine, and one reader for each source of it."""
