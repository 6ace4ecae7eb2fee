// Instantiates the attention kernels for each float dtype. The included headers explain them.
#include "cpu/kernels/attention_packing.hpp"
#include "cpu/kernels/attention_product.hpp"
#include "cpu/kernels/attention_softmax.hpp"

namespace serrate::detail::cpu::SERRATE_ISA {
namespace {

template <class S, class T = Compute<S>>
constexpr AttentionKernels kAttention = {.pack_rows = pack_head_rows<S>,
                                         .pack_columns = pack_head_columns<S>,
                                         .unpack_rows = unpack_head_rows<S>,
                                         .multiply = multiply_tiles<T>,
                                         .dot = dot_tiles<T>,
                                         .mask = mask_scores<T>,
                                         .advance_softmax = advance_softmax<T>,
                                         .merge_softmax = merge_softmax<T>,
                                         .finish_softmax = finish_softmax<T>,
                                         .query_terms = query_terms<S>,
                                         .add_weights = add_weights<T>,
                                         .finish_deltas = finish_deltas<T>,
                                         .softmax_gradient = softmax_gradient<T>};

}  // namespace

void install_attention(Kernels& kernels) {
  kernels.attention[kIndexOf<Float16>] = &kAttention<Float16>;
  kernels.attention[kIndexOf<BFloat16>] = &kAttention<BFloat16>;
  kernels.attention[kIndexOf<float>] = &kAttention<float>;
  kernels.attention[kIndexOf<double>] = &kAttention<double>;
}

}  // namespace serrate::detail::cpu::SERRATE_ISA
