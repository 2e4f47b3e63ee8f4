"""Every benchmark: each module of this package that defines `BENCHMARK`."""

from functools import cache
from importlib import import_module
from pkgutil import iter_modules

from vmtune.measure import benchmarks as package
from vmtune.measure.benchmarks.definition import Benchmark


@cache
def all_benchmarks() -> dict[str, Benchmark]:
    modules = (import_module(f"{package.__name__}.{found.name}") for found in iter_modules(package.__path__))
    return {module.BENCHMARK.name: module.BENCHMARK for module in modules if hasattr(module, "BENCHMARK")}
