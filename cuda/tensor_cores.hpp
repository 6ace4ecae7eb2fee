// What the sources of all kernels on tensor cores share.
#pragma once

#include <string>

#include "serrate/dtype.hpp"

namespace serrate::detail::cuda_engine {

// What decides a device's kernels.
struct Chip {
  int architecture = 0;
  int shared_bytes = 0;  // The most that a block can ask for.
};

// kernels/ampere.cuh for operands of a dtype. float32 stands for TF32.
std::string mma_text(DType dtype);

// Overloads of `wgmma`, which starts sums = a b, or sums += a b, for 64 rows by `columns` and a
// depth of 16. `b` is a descriptor, and `a` is one too or else a Fragment. Each descriptor has a
// template argument that says whether it is MN-major.
std::string wgmma_text(int columns);

}  // namespace serrate::detail::cuda_engine
