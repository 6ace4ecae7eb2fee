"""The CPU, CUDA and OpenCL engines: their runtimes, and the paths of their kernels."""
