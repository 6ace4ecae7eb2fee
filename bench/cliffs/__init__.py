"""Ordinary calls beside NumPy and PyTorch, where a slow one would undo a fused kernel's gain."""
