// The ops on On<D>. Each takes the arguments of the untyped op, with all arrays on one device.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "serrate/on.hpp"
#include "serrate/on_call.hpp"
#include "serrate/untyped.hpp"

namespace serrate {

// NOLINTBEGIN(bugprone-macro-parentheses)
#define SERRATE_CALL(name, rule, ...)      \
  detail::call_on<detail::OfRagged::rule>( \
      [](const auto&... all) { return serrate::name(all...); }, __VA_ARGS__)

// `rule` is what it makes of a Ragged.
#define SERRATE_ON(name, rule)                \
  template <class... Args>                    \
    requires detail::OneDevice<Args...>       \
  auto name(const Args&... args) {            \
    return SERRATE_CALL(name, rule, args...); \
  }                                           \
  template <class... Args>                    \
    requires detail::MixedDevices<Args...>    \
  detail::OperandsMustBeOnOneDevice_CopyOneWithTo name(const Args&...) = delete;

// Braces have no type to deduce. These two also let the second, or third, argument be a braced T.
#define SERRATE_ON_2(name, rule, T)                                            \
  SERRATE_ON(name, rule)                                                       \
  template <class D, class Kind, class Second = T, class... Rest>              \
    requires detail::OneDevice<On<D, Kind>, Second, Rest...>                   \
  auto name(const On<D, Kind>& x, const Second& second, const Rest&... rest) { \
    return SERRATE_CALL(name, rule, x, second, rest...);                       \
  }
#define SERRATE_ON_3(name, rule, T)                                           \
  SERRATE_ON(name, rule)                                                      \
  template <class D, class Kind, class Second, class Third = T>               \
    requires detail::OneDevice<On<D, Kind>, Second, Third>                    \
  auto name(const On<D, Kind>& x, const Second& second, const Third& third) { \
    return SERRATE_CALL(name, rule, x, second, third);                        \
  }

#define SERRATE_ON_OPERATOR(symbol, name)                                            \
  template <class A, class B>                                                        \
    requires detail::OneDevice<A, B> && detail::IsOperand<A> && detail::IsOperand<B> \
  auto operator symbol(const A& a, const B& b) {                                     \
    return serrate::name(a, b);                                                      \
  }                                                                                  \
  template <class A, class B>                                                        \
    requires detail::MixedDevices<A, B>                                              \
  detail::OperandsMustBeOnOneDevice_CopyOneWithTo operator symbol(const A&, const B&) = delete;
// NOLINTEND(bugprone-macro-parentheses)

#define SERRATE_OP(name, ...) SERRATE_ON(name, ragged)
#include "serrate/elementwise.def"
SERRATE_ON(truncate, ragged)
SERRATE_ON(ceiling, ragged)
SERRATE_ON(astype, ragged)
SERRATE_ON(triu, ragged)
SERRATE_ON(tril, ragged)

SERRATE_ON_OPERATOR(+, add)
SERRATE_ON_OPERATOR(-, subtract)
SERRATE_ON_OPERATOR(*, multiply)
SERRATE_ON_OPERATOR(/, divide)
SERRATE_ON_OPERATOR(%, remainder)
SERRATE_ON_OPERATOR(&, bitwise_and)
SERRATE_ON_OPERATOR(|, bitwise_or)
SERRATE_ON_OPERATOR(^, bitwise_xor)
SERRATE_ON_OPERATOR(<, less)
SERRATE_ON_OPERATOR(<=, less_equal)
SERRATE_ON_OPERATOR(>, greater)
SERRATE_ON_OPERATOR(>=, greater_equal)
template <class D, class Kind>
On<D, Kind> operator-(const On<D, Kind>& x) {
  return serrate::negative(x);
}
template <class D, class Kind>
On<D, Kind> operator~(const On<D, Kind>& x) {
  return serrate::bitwise_invert(x);
}

SERRATE_ON_2(sum, either, detail::ReduceOptionsOn<D>)
SERRATE_ON_2(prod, either, detail::ReduceOptionsOn<D>)
SERRATE_ON_2(mean, either, detail::ReduceOptionsOn<D>)
SERRATE_ON_2(max, either, detail::ReduceOptionsOn<D>)
SERRATE_ON_2(min, either, detail::ReduceOptionsOn<D>)
SERRATE_ON_2(var, either, detail::ReduceOptionsOn<D>)
SERRATE_ON_2(std, either, detail::ReduceOptionsOn<D>)
SERRATE_ON_2(logsumexp, either, detail::ReduceOptionsOn<D>)
SERRATE_ON_2(any, either, detail::ReduceOptionsOn<D>)
SERRATE_ON_2(all, either, detail::ReduceOptionsOn<D>)
SERRATE_ON_2(argmax, either, detail::ReduceOptionsOn<D>)
SERRATE_ON_2(argmin, either, detail::ReduceOptionsOn<D>)
SERRATE_ON_2(median, either, detail::ReduceOptionsOn<D>)
SERRATE_ON_3(quantile, either, detail::ReduceOptionsOn<D>)
SERRATE_ON_2(softmax, ragged, Axes)
SERRATE_ON_2(log_softmax, ragged, Axes)
SERRATE_ON(layer_norm, ragged)
SERRATE_ON(rms_norm, ragged)

SERRATE_ON_2(index, either, std::vector<Index>)
SERRATE_ON(assign, ragged)
SERRATE_ON_2(assign_at, ragged, std::vector<Index>)
SERRATE_ON(copy, ragged)
SERRATE_ON(full_like, ragged)
SERRATE_ON(zeros_like, ragged)
SERRATE_ON(ones_like, ragged)
SERRATE_ON(empty_like, ragged)
SERRATE_ON(rand_like, ragged)
SERRATE_ON(randn_like, ragged)
SERRATE_ON(dropout, ragged)
SERRATE_ON_2(reshape, ragged, Shape)
SERRATE_ON_2(broadcast_to, ragged, Shape)
SERRATE_ON_2(permute_dims, ragged, Shape)
SERRATE_ON_2(expand_dims, ragged, Shape)
SERRATE_ON_2(squeeze, ragged, Shape)
SERRATE_ON_2(flip, ragged, Axes)
SERRATE_ON(merge_axes, either)

SERRATE_ON(matrix_transpose, ragged)
SERRATE_ON(unstack, either)
SERRATE_ON(repeat, either)
SERRATE_ON_2(tile, ragged, Shape)
SERRATE_ON_2(diff, ragged, detail::DiffOptionsOn<D>)
SERRATE_ON_2(count_nonzero, either, Axes)
SERRATE_ON(nonzero, either)
SERRATE_ON(searchsorted, ragged)
template <class D, class Values, class... Rest>
  requires detail::OneDevice<On<D, Ragged>, Values, Rest...>
auto searchsorted(const On<D, Ragged>& sorted, const Values& values, const Rest&... rest) {
  return SERRATE_CALL(searchsorted, either, sorted, values, rest...);
}
SERRATE_ON(isin, either)
SERRATE_ON(unique_values, ragged)

SERRATE_ON(take, either)
SERRATE_ON(take_along_axis, either)
SERRATE_ON(slice_segments, ragged)
SERRATE_ON_2(cumulative_sum, ragged, ScanOptions)
SERRATE_ON_2(cumulative_prod, ragged, ScanOptions)
SERRATE_ON_2(cumulative_max, ragged, ScanOptions)
SERRATE_ON_2(cumulative_min, ragged, ScanOptions)
SERRATE_ON_2(logcumsumexp, ragged, ScanOptions)
SERRATE_ON_3(linear_scan, ragged, ScanOptions)
SERRATE_ON_3(shift, ragged, ShiftOptions)
template <class D, class Kind>
auto rolling(const On<D, Kind>& x, std::int64_t size, RollingOp op,
             const RollingOptions& options = {}) {
  return SERRATE_CALL(rolling, ragged, x, size, op, options);
}
SERRATE_ON_2(sort, ragged, SortOptions)
SERRATE_ON_2(argsort, ragged, SortOptions)
SERRATE_ON_2(rank, ragged, RankOptions)

SERRATE_ON(matmul, ragged)
SERRATE_ON(segment_outer, either)
SERRATE_ON(vecdot, either)
SERRATE_ON(tensordot, ragged)

SERRATE_ON_3(pack_segments, either, PackOptions)
SERRATE_ON_3(unpack_segments, either, PackOptions)
SERRATE_ON(from_padded, either)
SERRATE_ON_2(to_padded, either, PackOptions)
SERRATE_ON(positions, ragged)
SERRATE_ON(segment_ids, ragged)
SERRATE_ON(combinations, ragged)
SERRATE_ON(cartesian, ragged)
SERRATE_ON(bincount, ragged)
SERRATE_ON(to_dlpack, either)

#undef SERRATE_CALL
#undef SERRATE_ON
#undef SERRATE_ON_2
#undef SERRATE_ON_3
#undef SERRATE_ON_OPERATOR

template <class D, class Kind>
On<D, Kind> moveaxis(const On<D, Kind>& x, const Shape& source, const Shape& destination) {
  return On<D, Kind>(moveaxis(x.untyped(), source, destination));
}
template <class D, class Kind>
On<D, Kind> roll(const On<D, Kind>& x, const Shape& shifts, const Axes& axis = {}) {
  return On<D, Kind>(roll(x.untyped(), shifts, axis));
}

// These take or give more than one array.

template <class D>
Unique<On<D>> unique_all(const On<D>& x) {
  const Unique<Tensor> all = unique_all(x.untyped());
  return {On<D>(all.values), On<D>(all.indices), On<D>(all.inverse_indices), On<D>(all.counts)};
}
template <class D, class Kind>
UniqueCounts<On<D, Kind>> unique_counts(const On<D, Kind>& x,
                                        std::optional<std::int64_t> axis = {}) {
  const UniqueCounts<Array> both = unique_counts(x.untyped(), axis);
  return {On<D, Kind>(both.values), On<D, Kind>(both.counts)};
}
template <class D>
std::vector<On<D>> broadcast_arrays(const std::vector<On<D>>& arrays) {
  return detail::typed<D>(broadcast_arrays(detail::untyped<Tensor>(arrays)));
}
template <class D>
std::vector<On<D>> meshgrid(const std::vector<On<D>>& vectors, bool cartesian = true) {
  return detail::typed<D>(meshgrid(detail::untyped<Tensor>(vectors), cartesian));
}
template <class D, class Kind>
On<D, Array> concat(const std::vector<On<D, Kind>>& arrays, std::optional<std::int64_t> axis = 0) {
  return On<D, Array>(concat(detail::untyped(arrays), axis));
}
template <class D, class Kind>
On<D, Kind> stack(const std::vector<On<D, Kind>>& arrays, std::int64_t axis = 0) {
  return On<D, Kind>(stack(detail::untyped(arrays), axis));
}
template <class D, class Kind>
TopK<On<D, Kind>> top_k(const On<D, Kind>& x, std::int64_t k, const TopKOptions& options = {}) {
  const TopK<Array> best = top_k(x.untyped(), k, options);
  return {On<D, Kind>(best.values), On<D, Kind>(best.indices)};
}

template <class D, class A, class B>
TopK<On<D, A>> nearest(const On<D, A>& a, const On<D, B>& b, std::int64_t k = 1,
                       const NearestOptions& options = {}) {
  const TopK<Array> best = nearest(a.untyped(), b.untyped(), k, options);
  return {On<D, A>(best.values), On<D, A>(best.indices)};
}

template <class D, class Q, class K, class V>
On<D, Q> attention(const On<D, Q>& q, const On<D, K>& k, const On<D, V>& v,
                   const AttentionOptions& options = {}) {
  return On<D, Q>(attention(q.untyped(), k.untyped(), v.untyped(), options));
}
template <class D, class Q, class K, class V>
Attended<On<D, Q>> attention_with_logsumexp(const On<D, Q>& q, const On<D, K>& k, const On<D, V>& v,
                                            const AttentionOptions& options = {}) {
  const auto [out, logsumexp] =
      attention_with_logsumexp(q.untyped(), k.untyped(), v.untyped(), options);
  return {On<D, Q>(out), On<D, Q>(logsumexp)};
}

/// A Grouping of ids that are on D.
template <class D>
class GroupingOn {
 public:
  GroupingOn(const On<D>& ids, std::int64_t count) : grouping_(group_by(ids.untyped(), count)) {}
  explicit GroupingOn(const On<D>& keys) : grouping_(group_by(keys.untyped())) {}

  Segments segments() const { return grouping_.segments(); }
  On<D> keys() const { return On<D>(grouping_.keys()); }
  On<D, Ragged> group(const On<D>& x) const { return On<D, Ragged>(grouping_.group(x.untyped())); }
  On<D> ungroup(const On<D, Ragged>& x) const { return On<D>(grouping_.ungroup(x.untyped())); }

 private:
  Grouping grouping_;
};

template <class D>
GroupingOn<D> group_by(const On<D>& ids, std::int64_t count) {
  return {ids, count};
}

template <class D>
GroupingOn<D> group_by(const On<D>& keys) {
  return GroupingOn<D>(keys);
}

// Creation takes the device as a template argument: zeros<Cuda<0>>({2, 3}).

template <DeviceType D>
On<D> empty(const Shape& shape, DType dtype = DType::float32) {
  return On<D>(empty(shape, dtype, D::device));
}
template <DeviceType D>
On<D> zeros(const Shape& shape, DType dtype = DType::float32) {
  return On<D>(zeros(shape, dtype, D::device));
}
template <DeviceType D>
On<D> ones(const Shape& shape, DType dtype = DType::float32) {
  return On<D>(ones(shape, dtype, D::device));
}
template <DeviceType D>
On<D> full(const Shape& shape, Scalar value, std::optional<DType> dtype = {}) {
  return On<D>(full(shape, value, dtype, D::device));
}
template <DeviceType D>
On<D> arange(Scalar start, Scalar stop, Scalar step = 1, std::optional<DType> dtype = {}) {
  return On<D>(arange(start, stop, step, dtype, D::device));
}
template <DeviceType D>
On<D> linspace(double start, double stop, std::int64_t count, DType dtype = DType::float32,
               bool endpoint = true) {
  return On<D>(linspace(start, stop, count, {dtype, D::device, endpoint}));
}
template <DeviceType D>
On<D> eye(std::int64_t rows, std::int64_t columns, std::int64_t k = 0,
          DType dtype = DType::float32) {
  return On<D>(eye(rows, columns, k, dtype, D::device));
}
template <DeviceType D, detail::Fits<D> Seed = std::uint64_t>
On<D> rand(const Shape& shape, const Seed& seed, DType dtype = DType::float32) {
  return On<D>(rand(shape, detail::untyped(seed), dtype, D::device));
}
template <DeviceType D, detail::Fits<D> Seed = std::uint64_t>
On<D> randn(const Shape& shape, const Seed& seed, DType dtype = DType::float32) {
  return On<D>(randn(shape, detail::untyped(seed), dtype, D::device));
}
template <DeviceType D, class T>
On<D> asarray(const std::vector<T>& values) {
  return On<D>(asarray(values, D::device));
}
template <DeviceType D, class T>
On<D, Ragged> ragged(const std::vector<std::vector<T>>& sequences) {
  return On<D, Ragged>(ragged(sequences, D::device));
}

}  // namespace serrate
