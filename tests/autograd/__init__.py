"""Gradient rules, and the transforms that apply them."""
