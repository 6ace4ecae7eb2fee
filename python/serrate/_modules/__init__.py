"""Modules: named ops that are built from other ops."""
