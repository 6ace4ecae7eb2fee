// Sorting and grouping. Equal elements keep their order, and NaN counts as the largest.
#pragma once

#include <cstdint>
#include <optional>
#include <utility>

#include "serrate/array.hpp"

namespace serrate {

struct SortOptions {
  std::int64_t axis = -1;
  bool descending = false;
};

SERRATE_API Array sort(const Array& x, const SortOptions& options = {});
/// The int64 positions that sort would take its elements from.
SERRATE_API Array argsort(const Array& x, const SortOptions& options = {});

/// The rank that equal elements get.
enum class Ties : std::uint8_t {
  average,  ///< The mean of their places, as float64. The others are int64.
  min,      ///< The first of their places.
  dense,    ///< One more than that of the value before.
  ordinal,  ///< Each its own place.
};

struct RankOptions {
  std::int64_t axis = -1;
  bool descending = false;
  Ties ties = Ties::average;
};

/// Each element's place in sorted order, from 1. NaN ties with NaN.
SERRATE_API Array rank(const Array& x, const RankOptions& options = {});

struct TopKOptions {
  std::int64_t axis = -1;
  bool largest = true;
};

template <class T>
struct TopK {
  T values;
  T indices;
};

/// The best `k` elements along an axis, or all if there are fewer, with the best first.
SERRATE_API TopK<Array> top_k(const Array& x, std::int64_t k, const TopKOptions& options = {});

/// Rows sorted into groups by their ids.
class SERRATE_API Grouping {
 public:
  /// A segment for each group.
  Segments segments() const { return order_.segments(); }
  /// The key of each group, rising. With a count, these are 0 to count - 1, as int64.
  Tensor keys() const;
  /// Which row each grouped row is, as int64 (count, kRagged).
  const Ragged& order() const { return order_; }

  /// The rows of `x`, one for each id, with a segment for each group.
  Ragged group(const Tensor& x) const;
  /// The inverse: the rows of a batch with these segments, in the order of the ids.
  Tensor ungroup(const Ragged& x) const;

 private:
  explicit Grouping(Ragged order, std::optional<Tensor> keys = {})
      : order_(std::move(order)), keys_(std::move(keys)) {}
  friend SERRATE_API Grouping group_by(const Tensor& keys);
  friend SERRATE_API Grouping group_by(const Tensor& ids, std::int64_t count);

  Ragged order_;
  std::optional<Tensor> keys_;
};

/// Groups a vector of ids in [0, count). Any other id throws IndexError.
SERRATE_API Grouping group_by(const Tensor& ids, std::int64_t count);
/// Groups a vector of any integers, with a segment for each distinct one, rising.
SERRATE_API Grouping group_by(const Tensor& keys);

/// How often each id in [0, count) occurs, as int64. Any other id throws IndexError.
SERRATE_API Tensor bincount(const Tensor& ids, std::int64_t count);
/// The (count, ...) sums of the rows of `weights` by their ids, in the dtype that `sum` gives.
SERRATE_API Tensor bincount(const Tensor& ids, std::int64_t count, const Tensor& weights);

}  // namespace serrate
