"""Seeded random programs over every op, checked against an oracle in NumPy.

Each step is a line of Python, in which `sr` is serrate or the oracle. In the folder `tests`:

    python -m random_programs --count 100000 --device cpu
"""
