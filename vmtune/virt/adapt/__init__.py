"""Turning any domain into a lab guest, with a list of what that changed."""
