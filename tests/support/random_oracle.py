"""The uniform numbers that every device must draw."""

import numpy as np


def hashes(count, seed):
    """The generator of docs/numerics.md, in NumPy."""
    key = (seed + 0x9E3779B97F4A7C15) % 2**64
    key = (key ^ key >> 30) * 0xBF58476D1CE4E5B9 % 2**64
    key = (key ^ key >> 27) * 0x94D049BB133111EB % 2**64
    counter = np.arange(count, dtype=np.uint64) + np.uint64(key ^ key >> 31)
    bits = counter.astype(np.uint32)
    bits = (bits ^ bits >> 17) * 0xED5AD4BB + (counter >> 32).astype(np.uint32)
    bits = (bits ^ bits >> 11) * 0xAC4C1B51
    return (bits ^ bits >> 15) * 0x31848BAB


def uniform(shape, seed, digits=24):
    return (hashes(int(np.prod(shape)), seed) >> 32 - digits).reshape(shape) / 2**digits
