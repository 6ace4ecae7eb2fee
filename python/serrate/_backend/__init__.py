"""The layer for code that is written once and runs on whatever the machine has."""
