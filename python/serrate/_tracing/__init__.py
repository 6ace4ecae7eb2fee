"""The Python side of `fuse`: recording a call, caching it, and differentiating it."""
