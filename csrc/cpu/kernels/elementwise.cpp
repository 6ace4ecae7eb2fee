// The elementwise kernels: a loop for each op in elementwise.def and each type that its vector
// function takes, and one for each conversion.
//
// A loop handles whole vectors. The tail is copied into padded vectors and sent through the same
// loop, so a result cannot depend on its index in the array, and each function is compiled only
// once.
#include "cpu/kernels/dispatch.hpp"
#include "cpu/simd/ops.hpp"

namespace serrate::detail::cpu::SERRATE_ISA {
namespace {

// From truth values, which are 0 or 1.
template <class T>
SERRATE_INLINE Mask<Vec<T>> mask_of(VecN<int32_t, kLanes<T>> truth) {
#if defined(__AVX512F__)
  // GCC 12 would widen the two halves apart.
  if constexpr (sizeof(T) == 8) {
    return -bit_cast<Vec<int64_t>>(_mm512_maskz_cvtepi32_epi64(0xff, bit_cast<__m256i>(truth)));
  }
#endif
  return -convert_lanes<Lane<Mask<Vec<T>>>>(truth);
}

// How an op's arguments and result lie in memory. Truth values are int32s that hold 0 or 1, where
// the vector functions use masks as wide as T.
template <class T, int kArgs, bool kTakesTruth, bool kGivesTruth>
struct LoopTypes {
  using Type = T;
  using First = std::conditional_t<kTakesTruth, int32_t, T>;
  using Result = std::conditional_t<kGivesTruth, int32_t, T>;
  static constexpr int kArity = kArgs;

  // Reads the vector at element `block + i`. A uniform operand is long enough for any i in a block.
  template <class U>
  SERRATE_INLINE static VecN<U, kLanes<T>> read(ValueRef operand, int64_t block, int64_t i) {
    return load<U, kLanes<T>>(as<U>(operand.data) + (block & operand.mask) + i);
  }

  SERRATE_INLINE static auto call(auto function, const ValueRef* args, int64_t block, int64_t i) {
    const auto first = read<First>(args[0], block, i);
    if constexpr (kTakesTruth) {
      return function(mask_of<T>(first), read<T>(args[1], block, i), read<T>(args[2], block, i));
    } else if constexpr (kArity == 3) {
      return function(first, read<T>(args[1], block, i), read<T>(args[2], block, i));
    } else if constexpr (kArity == 2) {
      return function(first, read<T>(args[1], block, i));
    } else {
      return function(first);
    }
  }

  SERRATE_INLINE static void write(std::byte* to, int64_t i, auto result) {
    if constexpr (kGivesTruth) {
      store(as<int32_t>(to) + i, convert_lanes<int32_t>(result) & 1);
    } else {
      store(as<T>(to) + i, result);
    }
  }
};

// Sends the elements from `done` to `count`, less than a vector of them, through `loop`.
template <class Types>
[[gnu::noinline]] void apply_to_rest(ApplyKernel loop, std::byte* to, const ValueRef* args,
                                     int64_t done, int64_t count) {
  using T = typename Types::Type;
  using Result = typename Types::Result;
  alignas(kVectorBytes) std::byte padded[Types::kArity + 1][kVectorBytes];
  ValueRef copies[Types::kArity];
  const auto pad = [&]<class U>(int arg, U /*type*/) {
    const U* from = as<U>(args[arg].data) + (done & args[arg].mask);
    store(as<U>(padded[arg]), load_partial(from, count - done));
    copies[arg] = {padded[arg], ValueRef::kArray};
  };
  pad(0, typename Types::First{});
  for (int arg = 1; arg < Types::kArity; ++arg) pad(arg, T{});

  std::byte* result = padded[Types::kArity];
  loop(result, copies, kLanes<T>);
  store_partial(as<Result>(to) + done, load(as<Result>(result)), count - done);
}

// Whether an op is so cheap that its loop is worth unrolling: its expression calls no function.
consteval bool is_light(Op op) {
  return info(op).float_expression.find('(') == std::string_view::npos;
}

template <class Types, class Function, bool kLight>
void apply(std::byte* to, const ValueRef* given, int64_t count) {
  constexpr int64_t kVectorLanes = kLanes<typename Types::Type>;
  constexpr int64_t kBlock = 4 * kVectorLanes;
  static_assert(kBlock <= kUniformElements);
  // Copies, which the compiler can tell that no store changes.
  const ValueRef args[] = {given[0], given[1 % Types::kArity], given[2 % Types::kArity]};
  int64_t done = 0;
  if constexpr (kLight) {
    for (; done + kBlock <= count; done += kBlock) {
#pragma GCC unroll 4
      for (int64_t i = 0; i < kBlock; i += kVectorLanes) {
        Types::write(to, done + i, Types::call(Function{}, args, done, i));
      }
    }
  }
  for (; done + kVectorLanes <= count; done += kVectorLanes) {
    Types::write(to, done, Types::call(Function{}, args, done, 0));
  }
  if (done < count) apply_to_rest<Types>(apply<Types, Function, kLight>, to, given, done, count);
}

template <Op kOp, class Function>
void install_op(Kernels& kernels, Function /*function*/) {
  for_compute_types([&kernels]<class T>(T /*type*/) {
    using V = Vec<T>;
    constexpr OpInfo kInfo = info(kOp);
    constexpr bool kSelects = kInfo.rule == Rule::selection;
    if constexpr (std::is_invocable_v<Function, V> || std::is_invocable_v<Function, V, V> ||
                  std::is_invocable_v<Function, std::conditional_t<kSelects, Mask<V>, V>, V, V>) {
      using Types = LoopTypes<T, kInfo.arity, kSelects, gives_bool(kInfo.rule)>;
      kernels.apply[static_cast<int>(kOp)][kIndexOf<T>] = apply<Types, Function, is_light(kOp)>;
    }
  });
}

template <class From, class To>
void install_conversion(Kernels& kernels) {
  kernels.convert[kIndexOf<From>][kIndexOf<To>] = [](std::byte* to, const std::byte* from,
                                                     int64_t count) {
    convert(as<From>(from), as<To>(to), count);
  };
}

template <class... Storage>
void install_small_dtypes(Kernels& kernels) {
  (install_conversion<Storage, Compute<Storage>>(kernels), ...);
  (install_conversion<Compute<Storage>, Storage>(kernels), ...);
}

}  // namespace

void install_elementwise(Kernels& kernels) {
#define SERRATE_INSTALL(name, ...)                                                          \
  install_op<Op::name>(                                                                     \
      kernels, [](auto... x) __attribute__((always_inline)) -> decltype(simd::name(x...)) { \
        return simd::name(x...);                                                            \
      });
#define SERRATE_OP SERRATE_INSTALL
#include "serrate/elementwise.def"
#define SERRATE_OP SERRATE_INSTALL
#include "program/private_ops.def"

  install_small_dtypes<Bool, int8_t, uint8_t, int16_t, uint16_t, Float16, BFloat16>(kernels);
  for_compute_types([&kernels]<class From>(From /*type*/) {
    for_compute_types([&kernels]<class To>(To /*type*/) { install_conversion<From, To>(kernels); });
  });
  kernels.round_to_odd = [](std::byte* to, const std::byte* from, int64_t count) {
    convert_to_odd(as<double>(from), as<float>(to), count);
  };
}

}  // namespace serrate::detail::cpu::SERRATE_ISA
