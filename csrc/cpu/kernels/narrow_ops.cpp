// The elementwise kernels on narrow lanes (interpreter/narrow_lanes.hpp): bools, and integers of 8
// and 16 bits. Each gives what the op gives on int32, wrapped to its lanes.
#include "cpu/kernels/narrow.hpp"

namespace serrate::detail::cpu::SERRATE_ISA {
namespace {

template <class V>
using Unsigned = VecN<std::make_unsigned_t<Lane<V>>, kLanesOf<V>>;

template <class V>
SERRATE_INLINE Unsigned<V> unsigned_of(V v) {
  return bit_cast<Unsigned<V>>(v);
}

// Few instruction sets shift narrow lanes by different counts, so it takes a step for each bit.
template <bool kLeft, class V>
SERRATE_INLINE V shifted(V x, V count) {
  constexpr int kBits = 8 * sizeof(Lane<V>);
  const V beyond = kLeft ? V{} : bit_cast<V>(x < 0);
#pragma GCC unroll 4
  for (int step = 1; step < kBits; step *= 2) {
    const V moved = kLeft ? bit_cast<V>(unsigned_of(x) << step) : x >> step;
    x = (count & static_cast<Lane<V>>(step)) == 0 ? x : moved;
  }
  return unsigned_of(count) < kBits ? x : beyond;
}

// Returns nothing for an op that has no such kernel. A comparison gives a mask.
template <Op kOp, class V>
SERRATE_INLINE auto evaluate(V a, V b, V c) {
  using enum Op;
  const Unsigned<V> x = unsigned_of(a);
  const Unsigned<V> y = unsigned_of(b);
  // clang-format off
  if constexpr (kOp == add) return x + y;
  else if constexpr (kOp == subtract) return x - y;
  else if constexpr (kOp == multiply) return x * y;
  else if constexpr (kOp == square) return x * x;
  else if constexpr (kOp == negative) return -x;
  else if constexpr (kOp == abs) return a < 0 ? -x : x;
  else if constexpr (kOp == sign) return unsigned_of(a < 0) - unsigned_of(a > 0);
  else if constexpr (kOp == relu) return a > 0 ? a : V{};
  else if constexpr (kOp == maximum) return greatest(a, b);
  else if constexpr (kOp == minimum) return least(a, b);
  else if constexpr (kOp == clip) return least(greatest(a, b), c);
  else if constexpr (kOp == where) return a == 0 ? c : b;
  else if constexpr (kOp == equal) return a == b;
  else if constexpr (kOp == not_equal) return a != b;
  else if constexpr (kOp == less) return a < b;
  else if constexpr (kOp == less_equal) return a <= b;
  else if constexpr (kOp == greater) return a > b;
  else if constexpr (kOp == greater_equal) return a >= b;
  else if constexpr (kOp == bitwise_and || kOp == logical_and) return a & b;
  else if constexpr (kOp == bitwise_or || kOp == logical_or) return a | b;
  else if constexpr (kOp == bitwise_xor || kOp == logical_xor) return a ^ b;
  else if constexpr (kOp == logical_not) return a ^ 1;
  else if constexpr (kOp == bitwise_invert) return ~a;
  else if constexpr (kOp == bitwise_left_shift) return shifted<true>(a, b);
  else if constexpr (kOp == bitwise_right_shift) return shifted<false>(a, b);
  // clang-format on
}

// In bytes, for one element.
struct Sizes {
  int arity;
  int first;
  int others;
  int result;
};

// Sends the elements from `done` to `count`, less than a vector of them, through `loop`.
[[gnu::noinline]] void apply_to_padded(ApplyKernel loop, Sizes sizes, std::byte* to,
                                       const ValueRef* args, int64_t done, int64_t count) {
  alignas(kVectorBytes) std::byte padded[3][kVectorBytes] = {};
  alignas(kVectorBytes) std::byte result[kVectorBytes];
  ValueRef copies[3];
  for (int arg = 0; arg < sizes.arity; ++arg) {
    const int size = arg == 0 ? sizes.first : sizes.others;
    __builtin_memcpy(padded[arg], args[arg].data + (done & args[arg].mask) * size,
                     (count - done) * size);
    copies[arg] = {padded[arg], ValueRef::kArray};
  }
  loop(result, copies, kVectorBytes / sizes.others);
  __builtin_memcpy(to + done * sizes.result, result, (count - done) * sizes.result);
}

template <Op kOp, class S>
void apply_narrow(std::byte* to, const ValueRef* given, int64_t count) {
  constexpr OpInfo kInfo = info(kOp);
  constexpr bool kCompares = kInfo.rule == Rule::comparison;
  using First = std::conditional_t<kOp == Op::where, uint8_t, S>;
  using Result = std::conditional_t<kCompares, uint8_t, Raw<S>>;
  static_assert(kLanes<S> <= kUniformElements);
  // Copies, which the compiler can tell that no store changes.
  const ValueRef a = given[0];
  const ValueRef b = given[1 % kInfo.arity];
  const ValueRef c = given[2 % kInfo.arity];
  int64_t done = 0;
#pragma GCC unroll 2
  for (; done + kLanes<S> <= count; done += kLanes<S>) {
    const auto first = load_narrow<kLanes<S>>(as<First>(a.data) + (done & a.mask));
    const auto result =
        evaluate<kOp>(convert_lanes<Raw<S>>(first), load_narrow(as<S>(b.data) + (done & b.mask)),
                      load_narrow(as<S>(c.data) + (done & c.mask)));
    const auto lanes = convert_lanes<Result>(result);
    store(as<Result>(to) + done, kCompares ? lanes & 1 : lanes);
  }
  if (done == count) return;
  constexpr Sizes kSizes = {kInfo.arity, sizeof(First), sizeof(S), sizeof(Result)};
  apply_to_padded(apply_narrow<kOp, S>, kSizes, to, given, done, count);
}

template <Op kOp, class S>
void install_narrow_op(Kernels& kernels) {
  using V = Vec<Raw<S>>;
  constexpr Rule kRule = info(kOp).rule;
  // Logic takes only bools, and nothing that could leave 0 and 1 takes them.
  constexpr bool kTakes =
      std::same_as<S, Bool> ? gives_bool(kRule) || stays_in_range(kOp) : kRule != Rule::logic;
  if constexpr (kTakes && !std::is_void_v<decltype(evaluate<kOp>(V{}, V{}, V{}))>) {
    kernels.apply[static_cast<int>(kOp)][kIndexOf<S>] = apply_narrow<kOp, S>;
  }
}

template <class From, class To>
void convert_narrow(std::byte* to, const std::byte* from, int64_t count) {
  map_array<kCommonLanes<From, To>>(as<From>(from), as<To>(to), count, [](auto v) {
    if constexpr (std::same_as<From, Bool> || std::same_as<To, Bool>) {
      return convert_lanes<Raw<To>>((v != 0) & 1);
    } else {
      return convert_lanes<To>(v);
    }
  });
}

}  // namespace

void install_narrow_ops(Kernels& kernels) {
  for_narrow_types([&kernels]<class S>(S /*type*/) {
#define SERRATE_OP(name, ...) install_narrow_op<Op::name, S>(kernels);
#include "serrate/elementwise.def"
    for_narrow_types([&kernels]<class To>(To /*type*/) {
      kernels.convert[kIndexOf<S>][kIndexOf<To>] = convert_narrow<S, To>;
    });
  });
}

}  // namespace serrate::detail::cpu::SERRATE_ISA
