// What the kernels on narrow lanes share.
#pragma once

#include "cpu/kernels/dispatch.hpp"
#include "program/ranges.hpp"

namespace serrate::detail::cpu::SERRATE_ISA {

template <class Visit>
void for_narrow_types(Visit visit) {
  visit(Bool{});
  visit(uint8_t{});
  visit(int8_t{});
  visit(uint16_t{});
  visit(int16_t{});
}

template <class V>
SERRATE_INLINE V least(V a, V b) {
  return a < b ? a : b;
}

template <class V>
SERRATE_INLINE V greatest(V a, V b) {
  return a > b ? a : b;
}

// Any nonzero byte of a bool loads as 1.
template <int N, class S>
SERRATE_INLINE VecN<Raw<S>, N> load_narrow(const S* from) {
  const auto v = load<Raw<S>, N>(reinterpret_cast<const Raw<S>*>(from));
  if constexpr (std::same_as<S, Bool>) return least(v, splat<uint8_t, N>(1));
  return v;
}

template <class S>
SERRATE_INLINE Vec<Raw<S>> load_narrow(const S* from) {
  return load_narrow<kLanes<S>>(from);
}

}  // namespace serrate::detail::cpu::SERRATE_ISA
