"""Benchmarks of serrate against its peers and the memory floor: `python -m bench --help`."""
