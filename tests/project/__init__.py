"""The manual, the examples, the benchmarks, the stubs and the source tree."""
