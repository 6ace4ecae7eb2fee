"""Bad input, limits, threads, long runs and random programs."""
