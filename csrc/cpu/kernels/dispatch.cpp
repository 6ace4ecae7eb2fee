// Fills the dispatch table with the kernels of one instruction set.
#include "cpu/kernels/dispatch.hpp"

namespace serrate::detail::cpu::SERRATE_ISA {

// The only way into this instruction set's code. isa.cpp calls it once it has checked the host.
void install(Kernels& kernels) {
  install_elementwise(kernels);
  install_uniform_divisions(kernels);
  install_folds(kernels);
  install_arg_reductions(kernels);
  install_float_products(kernels);
  install_weighted_sums(kernels);
  install_chains(kernels);
  install_combined_loops(kernels);
  install_narrow_ops(kernels);
  install_narrow_folds(kernels);
  install_scans(kernels);
  install_copies(kernels);
  install_sorts(kernels);
  install_matmul(kernels);
  install_attention(kernels);
  install_nearest(kernels);
}

}  // namespace serrate::detail::cpu::SERRATE_ISA
