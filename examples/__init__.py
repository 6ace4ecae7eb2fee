"""Programs that use serrate. Run them from the repository root: `python -m examples.demo`."""
