"""Benchmarks, experiments, their stored results and the statistics over them."""
