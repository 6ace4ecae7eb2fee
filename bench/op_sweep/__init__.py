"""Every public op and its gradient beside NumPy and PyTorch, to find the calls that are slow."""
