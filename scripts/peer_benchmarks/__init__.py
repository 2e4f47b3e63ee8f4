"""vmtune's benchmarks against the best specialised tools. Each module that defines `contests` is one peer."""
