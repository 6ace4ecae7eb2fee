"""The eight ADL queries of particle physics. Run them with `python -m examples.adl`."""
