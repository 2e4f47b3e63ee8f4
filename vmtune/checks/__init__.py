"""The rules of lint, audit and verify."""
