"""Tracing and fusion, and the modules and pipelines built on them."""
