// How an op on On<D> checks its operands, calls the untyped op and types the result.
#pragma once

#include <concepts>
#include <optional>
#include <type_traits>
#include <vector>

#include "serrate/manipulation.hpp"
#include "serrate/on.hpp"
#include "serrate/reductions.hpp"

namespace serrate::detail {

// ReduceOptions, with a mask on D.
template <class D>
struct ReduceOptionsOn {
  Axes axis = {};
  bool keepdims = false;
  std::optional<On<D, Array>> where = {};
  std::optional<Scalar> empty = {};
  std::optional<DType> dtype = {};
  double correction = 0;
};

template <class D>
struct DiffOptionsOn {
  std::int64_t axis = -1;
  std::int64_t n = 1;
  std::optional<On<D, Array>> prepend = {};
  std::optional<On<D, Array>> append = {};
};

template <class T>
const T& untyped(const T& argument) {  // NOLINT(*-return-const-ref-from-parameter)
  return argument;                     // NOLINT(*-return-const-ref-from-parameter)
}
template <class D, class Kind>
Kind untyped(const On<D, Kind>& x) {
  return x.untyped();
}
template <class D, class Kind>
std::optional<Array> untyped(const std::optional<On<D, Kind>>& x) {
  return x ? std::optional<Array>(x->untyped()) : std::nullopt;
}
template <class As = Array, class D, class Kind>
std::vector<As> untyped(const std::vector<On<D, Kind>>& arrays) {
  std::vector<As> all;
  all.reserve(arrays.size());
  for (const On<D, Kind>& each : arrays) all.push_back(each.untyped());
  return all;
}
template <class D>
ReduceOptions untyped(const ReduceOptionsOn<D>& given) {
  return {given.axis,  given.keepdims, untyped(given.where),
          given.empty, given.dtype,    given.correction};
}

template <class D>
DiffOptions untyped(const DiffOptionsOn<D>& given) {
  return {given.axis, given.n, untyped(given.prepend), untyped(given.append)};
}

template <class D, class Kind>
std::vector<On<D, Kind>> typed(const std::vector<Kind>& arrays) {
  std::vector<On<D, Kind>> all;
  all.reserve(arrays.size());
  for (const Kind& each : arrays) all.emplace_back(each);
  return all;
}

// The device and kind of an argument, or void for those of what is not an array. An untyped array
// is on a device of its own, so that it mixes with no typed one.
template <class T>
struct Argument {
  using DeviceTag = std::conditional_t<std::derived_from<T, Array>, Array, void>;
  using Kind = void;
};
template <class D, class K>
struct Argument<On<D, K>> {
  using DeviceTag = D;
  using Kind = K;
};
template <class T>
struct Argument<std::optional<T>> : Argument<T> {};

template <class Kind, class... Args>
inline constexpr bool kHasKind = (std::is_same_v<typename Argument<Args>::Kind, Kind> || ...);

// The device of the first array.
template <class... Args>
struct First {
  using DeviceTag = void;
};
template <class T, class... Rest>
struct First<T, Rest...> : std::conditional_t<std::is_void_v<typename Argument<T>::DeviceTag>,
                                              First<Rest...>, Argument<T>> {};

template <class T, class D>
concept Fits = std::is_void_v<typename Argument<T>::DeviceTag> ||
               std::is_same_v<typename Argument<T>::DeviceTag, D>;
template <class... Args>
concept Typed = !(std::is_void_v<typename Argument<Args>::Kind> && ...);
template <class... Args>
concept OneDevice = Typed<Args...> && (Fits<Args, typename First<Args...>::DeviceTag> && ...);
template <class... Args>
concept MixedDevices = Typed<Args...> && !OneDevice<Args...>;

// Keeps the operators away from other types that merely meet an On<D>.
template <class T>
concept IsOperand = Typed<T> || std::is_convertible_v<T, Scalar>;

// What the deleted overloads return, so that the compiler's message gives the rule and the fix.
struct OperandsMustBeOnOneDevice_CopyOneWithTo {};

// What an op that returns Array makes of a Ragged. Of Tensors it always makes a Tensor.
enum class OfRagged : bool { ragged, either };

template <OfRagged Rule, class Op, class... Args>
auto call_on(const Op& op, const Args&... args) {
  using Result = decltype(op(detail::untyped(args)...));
  using D = typename First<Args...>::DeviceTag;
  if constexpr (requires { requires std::derived_from<typename Result::value_type, Array>; }) {
    return typed<D>(op(detail::untyped(args)...));
  } else if constexpr (!std::derived_from<Result, Array>) {
    return op(detail::untyped(args)...);
  } else if constexpr (!std::is_same_v<Result, Array>) {
    return On<D, Result>(op(detail::untyped(args)...));
  } else if constexpr (Rule == OfRagged::ragged && kHasKind<Ragged, Args...>) {
    return On<D, Ragged>(op(detail::untyped(args)...));
  } else if constexpr (kHasKind<Ragged, Args...> || kHasKind<Array, Args...>) {
    return On<D, Array>(op(detail::untyped(args)...));
  } else {
    return On<D>(op(detail::untyped(args)...));
  }
}

}  // namespace serrate::detail
