"""Tuned guests in the forms of other platforms. Each module has `render`, which gives files by name."""
