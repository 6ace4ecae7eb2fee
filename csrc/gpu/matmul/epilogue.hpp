// The source of a GEMM's epilogue (see kernels/epilogue.h).
#pragma once

#include <string>

#include "gpu/matmul/tiling.hpp"

namespace serrate::detail::gpu {

// All that an epilogue's kernels depend on. The launch must outlive it.
class EpilogueForm {
 public:
  // A thread takes `columns` neighbours at once. `in_place`, the Program's one result replaces the
  // accumulators, and the GEMM stores those as it would a product. A reduction is always so.
  EpilogueForm(const MatmulLaunch& matmul, int columns, bool in_place = false);

  // What tells it from others with the same Program.
  std::string key() const;
  int columns() const { return columns_; }
  // Whether a kernel has room for the inputs' strides among its parameters.
  bool layout_fits(const Target& target) const;

  // What a source starts with, up to its GEMM kernels. `overrides` may redefine the Program's ops.
  std::string text(const MatmulLayout& layout, const Target& target,
                   std::string_view overrides = "") const;
  // The kernel that follows the GEMM.
  const char* merge_kernel() const { return epilogue_.reducer ? "fold_parts" : "merge_splits"; }

 private:
  enum class Packing : char { vector = 'v', repeated = 'r', strided = 's' };

  static bool is_paired(Packing packing, DType dtype) {
    return packing == Packing::vector && size_of(dtype) == 2;
  }
  static std::string pack_type(Packing packing, DType dtype);
  std::string element(int slot) const;
  std::string loads() const;
  std::string run() const;
  std::string fold() const;

  const Epilogue& epilogue_;
  int columns_;
  bool in_place_;
  SmallVector<Packing, 8> inputs_;
  SmallVector<Packing, 4> outputs_;
};

}  // namespace serrate::detail::gpu
