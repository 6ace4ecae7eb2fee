# What `cimport serrate` gives.
from serrate._sdk cimport NewTensor, RaggedView, TensorView  # no-cython-lint
