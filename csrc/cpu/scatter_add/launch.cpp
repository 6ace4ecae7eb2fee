// The scatter-add family. One thread adds the values in order, to accumulators with twice their
// precision. Sharing the rows among threads would make a sum depend on where its rows lie.
#include <algorithm>
#include <cmath>

#include "cpu/families.hpp"

namespace serrate::detail::cpu {
namespace {

// Accumulators beyond this size miss the caches, so they are fetched some rows ahead.
constexpr std::int64_t kCachedSumBytes = 1 << 19;
constexpr std::int64_t kSumPrefetchRows = 32;
// With this many sums for each row, only the accumulators that the ids name are touched.
constexpr std::int64_t kSparseSumsPerRow = 8;

template <class T, class Wide>
struct WideSum {
  Wide sum;

  void add(T value) { sum += static_cast<Wide>(value); }
  T total() const { return static_cast<T>(sum); }
};

// Knuth's two-sum keeps what each addition rounds away.
struct CompensatedSum {
  double sum;
  double error;

  void add(double value) {
    const double next = sum + value;
    const double taken = next - sum;
    error += (sum - (next - taken)) + (value - taken);
    sum = next;
  }
  double total() const { return std::isfinite(error) ? sum + error : sum; }
};

// An id outside [0, count), as one inside or as a negative one to drop.
[[gnu::cold]] std::int64_t checked_id(const ScatterAddLaunch& launch, std::int64_t id) {
  if (!launch.indexer) return id;
  if (id < 0 && id >= -launch.count && wraps(*launch.indexer)) return id + launch.count;
  raise_fault(*launch.indexer, id, launch.count);
}

template <class Id, class Visit>
void for_each_id(const ScatterAddLaunch& launch, Visit visit) {
  const auto* ids = reinterpret_cast<const Id*>(launch.ids.address());
  const auto count = static_cast<std::uint64_t>(launch.count);
  const std::int64_t rows = launch.rows;
#pragma GCC unroll 4
  for (std::int64_t row = 0; row < rows; ++row) {
    std::int64_t id = ids[row];
    if (static_cast<std::uint64_t>(id) >= count) [[unlikely]] {
      id = checked_id(launch, id);
      if (id < 0) continue;
    }
    visit(row, id);
  }
}

template <class T, class Sum, class Id>
void add_by_ids(const ScatterAddLaunch& launch, Pool& pool) {
  const auto* values = reinterpret_cast<const T*>(launch.values.address());
  const auto* ids = reinterpret_cast<const Id*>(launch.ids.address());
  auto* out = reinterpret_cast<T*>(launch.out.address());
  const std::int64_t count = launch.count;
  const BufferPtr buffer = pool.allocate(count * sizeof(Sum));
  auto* sums = static_cast<Sum*>(buffer->data);

  const bool is_sparse = count > launch.rows * kSparseSumsPerRow;
  if (is_sparse) {
    for_each_id<Id>(launch, [=](std::int64_t /*row*/, std::int64_t id) { sums[id] = {}; });
  } else {
    std::fill_n(sums, count, Sum{});
  }

  if (count * std::int64_t{sizeof(Sum)} <= kCachedSumBytes) {
    for_each_id<Id>(launch, [=](std::int64_t row, std::int64_t id) { sums[id].add(values[row]); });
  } else {
    const std::int64_t last = launch.rows - 1;
    for_each_id<Id>(launch, [=](std::int64_t row, std::int64_t id) {
      const auto ahead = static_cast<std::uint64_t>(ids[std::min(row + kSumPrefetchRows, last)]);
      __builtin_prefetch(sums + std::min<std::uint64_t>(ahead, count), 1);
      sums[id].add(values[row]);
    });
  }

  if (is_sparse) {
    std::fill_n(out, count, T{});
    for_each_id<Id>(launch,
                    [=](std::int64_t /*row*/, std::int64_t id) { out[id] = sums[id].total(); });
  } else {
    std::transform(sums, sums + count, out, [](const Sum& sum) { return sum.total(); });
  }
}

template <class T, class Sum>
void add_by_ids(const ScatterAddLaunch& launch, Pool& pool) {
  if (launch.id_dtype == DType::int32) return add_by_ids<T, Sum, std::int32_t>(launch, pool);
  add_by_ids<T, Sum, std::int64_t>(launch, pool);
}

}  // namespace

void run_scatter_add(const ScatterAddLaunch& launch, Pool& pool) {
  switch (launch.dtype) {
    case DType::float32: return add_by_ids<float, WideSum<float, double>>(launch, pool);
    case DType::float64: return add_by_ids<double, CompensatedSum>(launch, pool);
    default: return add_by_ids<std::int64_t, WideSum<std::int64_t, std::uint64_t>>(launch, pool);
  }
}

}  // namespace serrate::detail::cpu
