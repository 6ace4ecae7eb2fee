"""The Backend layer: plugins, shared tensors and users' kernels."""
