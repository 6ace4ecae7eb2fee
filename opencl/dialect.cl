// OpenCL's spelling of what the portable kernels in csrc/gpu/kernels need.
