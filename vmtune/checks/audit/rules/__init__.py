"""The audit rules, one module for each part of the host."""
