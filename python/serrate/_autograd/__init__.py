"""Reverse-mode differentiation: a tape in the core, and rules written in public ops."""
