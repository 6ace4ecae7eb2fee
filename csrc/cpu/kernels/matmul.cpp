// Instantiates the GEMM and GEMV kernels for each dtype. The included headers explain them.
#include "cpu/kernels/gemm_microkernel.hpp"
#include "cpu/kernels/gemm_packing.hpp"
#include "cpu/kernels/gemm_tiny.hpp"
#include "cpu/kernels/gemv.hpp"

namespace serrate::detail::cpu::SERRATE_ISA {
namespace {

template <class T>
void add_sums(std::byte* totals, const std::byte* sums, int64_t count) {
  for (int64_t at = 0; at < count; at += kLanes<T>) {
    store_sums(as<T>(totals) + at, load_widened(as<T>(sums) + at, count - at), count - at, true);
  }
}

template <class S>
void narrow_sums(std::byte* to, const std::byte* sums, int64_t count) {
  convert(as<Compute<S>>(sums), as<S>(to), count);
}

template <class S, class T = Compute<S>>
constexpr MatmulKernels kernels_for(ConvertKernel narrow = nullptr) {
  return {.size = sizeof(S),
          .compute_size = sizeof(T),
          .lanes = kLanes<T>,
          .tile_rows = kTileRows,
          .tile_columns = kTileColumns<T>,
          .block_depth = kBlockDepth,
          .dot_depth = kBlockDepth * kDotVectors * kLanes<T>,
          .pack_a = pack<S>,
          .pack_b = pack<S>,
          .multiply = macrokernel<T>,
          .multiply_tiny = multiply_tiny<S>,
          .dot_rows = dot_rows<S>,
          .add_columns = add_columns<S>,
          .add = add_sums<T>,
          .narrow = narrow};
}

template <class S>
constexpr MatmulKernels kKernels = kernels_for<S>();

template <Half S>
constexpr MatmulKernels kKernels<S> = kernels_for<S>(narrow_sums<S>);

}  // namespace

void install_matmul(Kernels& kernels) {
  kernels.matmul[kIndexOf<Float16>] = &kKernels<Float16>;
  kernels.matmul[kIndexOf<BFloat16>] = &kKernels<BFloat16>;
  kernels.matmul[kIndexOf<float>] = &kKernels<float>;
  kernels.matmul[kIndexOf<double>] = &kKernels<double>;
  // Products that wrap have the same bits with or without a sign.
  kernels.matmul[kIndexOf<int32_t>] = kernels.matmul[kIndexOf<uint32_t>] = &kKernels<uint32_t>;
  kernels.matmul[kIndexOf<int64_t>] = kernels.matmul[kIndexOf<uint64_t>] = &kKernels<uint64_t>;
}

}  // namespace serrate::detail::cpu::SERRATE_ISA
