// The two sets of GEMM kernels that multiply bfloat16 in pairs. Only the AVX-512 build has them.
#include "cpu/kernels/bfloat16/amx_microkernel.hpp"

namespace serrate::detail::cpu::SERRATE_ISA {

template <>
struct Product<float, Pair> {
  SERRATE_INLINE static Vec<float> add(Vec<float> sums, Vec<Pair> a, Vec<Pair> b) {
    return add_pair_products(sums, a, b);
  }
};

namespace {

// The ordinary microkernel, with a pair for each step.
void pair_macrokernel(const GemmBlock& block, PrefetchStream& next_a, PrefetchStream& next_b) {
  GemmBlock in_pairs = block;
  in_pairs.depth = (block.depth + 1) / 2;
  macrokernel<float, Pair>(in_pairs, next_a, next_b);
}

MatmulKernels paired_like(MatmulKernels kernels) {
  kernels.block_depth = 2 * kBlockDepth;
  kernels.paired = true;
  kernels.pack_a = pack_pairs_of_a;
  kernels.pack_b = pack_pairs_of_b;
  kernels.multiply = pair_macrokernel;
  return kernels;
}

MatmulKernels amx_like(MatmulKernels widening) {
  MatmulKernels kernels = paired_like(widening);
  kernels.tile_rows = kernels.tile_columns = kAmxTileSide;
  kernels.multiply = amx_macrokernel;
  kernels.acquire = [] { configure_tiles(); };
  kernels.release = [] { release_tiles(); };
  return kernels;
}

template <MatmulKernels (*kDerive)(MatmulKernels)>
void add_paired_gemm(Kernels& kernels) {
  const MatmulKernels*& entry = kernels.matmul[kIndexOf<BFloat16>];
  static const MatmulKernels paired = kDerive(*entry);
  static MatmulKernels widening = *entry;
  widening.paired_gemm = &paired;
  entry = &widening;
}

}  // namespace

// isa.cpp calls one of these after `install`, once it has checked the host.
void install_bf16(Kernels& kernels) { add_paired_gemm<paired_like>(kernels); }
void install_amx(Kernels& kernels) { add_paired_gemm<amx_like>(kernels); }

}  // namespace serrate::detail::cpu::SERRATE_ISA
