// A loop over arrays for every row of elementwise.def and every type that the row's vector function
// takes, and one for every conversion.
//
// A loop handles whole vectors. The elements left over are copied into padded vectors and sent
// through the same loop, so a result cannot depend on its place in the array, and each function is
// compiled only once.
#include "cpu/kernels/table.hpp"
#include "cpu/simd/ops.hpp"

namespace serrate::detail::cpu::SERRATE_ISA {
namespace {

// How an op's arguments and result lie in memory. Truth values are int32s that hold 0 or 1, where
// the vector functions use masks as wide as T.
template <class T, int kArgs, bool kTakesTruth, bool kGivesTruth>
struct Signature {
  using Type = T;
  using First = std::conditional_t<kTakesTruth, int32_t, T>;
  using Result = std::conditional_t<kGivesTruth, int32_t, T>;
  static constexpr int kArity = kArgs;

  template <class U>
  SERRATE_INLINE static VecN<U, kLanes<T>> read(Operand operand, int64_t i) {
    return load<U, kLanes<T>>(as<U>(operand.data) + (i & operand.mask));
  }

  // Applies `function` to the vectors that start at element i.
  SERRATE_INLINE static auto call(auto function, Operand a, Operand b, Operand c, int64_t i) {
    if constexpr (kTakesTruth) {
      const auto truth = convert_lanes<Lane<Mask<Vec<T>>>>(-read<int32_t>(a, i));
      return function(truth, read<T>(b, i), read<T>(c, i));
    } else if constexpr (kArity == 3) {
      return function(read<T>(a, i), read<T>(b, i), read<T>(c, i));
    } else if constexpr (kArity == 2) {
      return function(read<T>(a, i), read<T>(b, i));
    } else {
      return function(read<T>(a, i));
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
template <class Shape>
[[gnu::noinline]] void apply_to_rest(ApplyKernel loop, std::byte* to, const Operand* args,
                                     int64_t done, int64_t count) {
  using T = typename Shape::Type;
  using Result = typename Shape::Result;
  alignas(kVectorBytes) std::byte padded[Shape::kArity + 1][kVectorBytes];
  Operand copies[Shape::kArity];
  const auto pad = [&]<class U>(int arg, U /*type*/) {
    const U* from = as<U>(args[arg].data) + (done & args[arg].mask);
    store(as<U>(padded[arg]), load_partial(from, count - done));
    copies[arg] = {padded[arg], Operand::kArray};
  };
  pad(0, typename Shape::First{});
  for (int arg = 1; arg < Shape::kArity; ++arg) pad(arg, T{});

  std::byte* result = padded[Shape::kArity];
  loop(result, copies, kLanes<T>);
  store_partial(as<Result>(to) + done, load(as<Result>(result)), count - done);
}

template <class Shape, class Function>
void apply(std::byte* to, const Operand* args, int64_t count) {
  constexpr int64_t kStep = kLanes<typename Shape::Type>;
  const Operand a = args[0];
  const Operand b = args[1 % Shape::kArity];
  const Operand c = args[2 % Shape::kArity];
  const int64_t whole = count & -kStep;
  for (int64_t i = 0; i < whole; i += kStep) {
    Shape::write(to, i, Shape::call(Function{}, a, b, c, i));
  }
  if (whole < count) apply_to_rest<Shape>(apply<Shape, Function>, to, args, whole, count);
}

template <int kArity, Rule kRule, class Function>
void install_op(ApplyKernel* by_type, Function /*function*/) {
  for_compute_types([by_type]<class T>(T /*type*/) {
    using V = Vec<T>;
    constexpr bool kSelects = kRule == Rule::selection;
    constexpr bool kGivesTruth = gives_bool(kRule);
    if constexpr (std::is_invocable_v<Function, V> || std::is_invocable_v<Function, V, V> ||
                  std::is_invocable_v<Function, std::conditional_t<kSelects, Mask<V>, V>, V, V>) {
      by_type[kIndexOf<T>] = apply<Signature<T, kArity, kSelects, kGivesTruth>, Function>;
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
#define SERRATE_OP(name, arity, rule, ...)                                                         \
  install_op<arity, Rule::rule>(kernels.apply[static_cast<int>(Op::name)],                         \
                                [](auto... x)                                                      \
                                    __attribute__((always_inline)) -> decltype(simd::name(x...)) { \
                                      return simd::name(x...);                                     \
                                    });
#include "serrate/elementwise.def"

  install_small_dtypes<Bool, int8_t, uint8_t, int16_t, uint16_t, Float16, BFloat16>(kernels);
  for_compute_types([&kernels]<class From>(From /*type*/) {
    for_compute_types([&kernels]<class To>(To /*type*/) { install_conversion<From, To>(kernels); });
  });
  kernels.round_to_odd = [](std::byte* to, const std::byte* from, int64_t count) {
    convert_to_odd(as<double>(from), as<float>(to), count);
  };
}

}  // namespace serrate::detail::cpu::SERRATE_ISA
