"""Profiles, variants, suites and example hosts, shipped as vmtune.profiles."""
