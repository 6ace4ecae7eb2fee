#include "ops/tuple_counts.hpp"

#include <algorithm>
#include <limits>
#include <string>
#include <vector>

#include "core/message.hpp"
#include "serrate/creation.hpp"

namespace serrate::detail {
namespace {

constexpr TupleCount kQuintillion = 1'000'000'000'000'000'000;
constexpr TupleCount kCountless = kQuintillion * kQuintillion;
constexpr TupleCount kMostTuples = std::numeric_limits<std::int64_t>::max() - 1;

std::string format_tuple_count(TupleCount count) {
  if (count >= kCountless) return "over 10**36";
  const std::string last(1, static_cast<char>('0' + count % 10));
  return count < 10 ? last : format_tuple_count(count / 10) + last;
}

// Asks the allocator, which alone knows. The memory is never touched.
bool has_room_for_tuples(const TupleCensus& census, TupleCount count) try {
  constexpr TupleCount kModestBytes = 1 << 30;  // So little work would fail soon enough by itself.
  if (count > kMostTuples / census.row_bytes) return false;
  const auto bytes = static_cast<std::int64_t>(count) * census.row_bytes;
  if (static_cast<TupleCount>(bytes) * census.members <= kModestBytes) return true;
  std::vector<Tensor> members;
  while (std::ssize(members) < census.members) {
    members.push_back(empty({bytes}, DType::uint8, census.device));
  }
  return true;
} catch (const MemoryError&) {
  return false;
}

void check_room_for_tuples(const TupleCensus& census, TupleCount count) {
  if (has_room_for_tuples(census, count)) return;
  fail<MemoryError>(format_tuple_count(count), " tuples of ", census.members,
                    " rows do not fit in the memory of ", census.device,
                    ". Select fewer rows first, or split the batch.");
}

}  // namespace

TupleCount binomial(std::int64_t length, std::int64_t n) {
  if (n > length) return 0;
  TupleCount count = 1;
  for (std::int64_t i = 0; i < std::min(n, length - n); ++i) {
    // The count is at least 2**i, so the divisor is too small to rescue a product that overflows.
    if (__builtin_mul_overflow(count, static_cast<TupleCount>(length - i), &count)) {
      return kCountless;
    }
    count /= i + 1;
    if (count >= kCountless) return kCountless;
  }
  return count;
}

Segments tuple_segments(const TupleCensus& census) {
  const bool may_overflow = census.bound > kMostTuples / std::max<std::int64_t>(census.segments, 1);
  if (may_overflow || !has_room_for_tuples(census, census.bound)) {
    TupleCount total = 0;
    for (std::int64_t i = 0; i < census.segments && total < kCountless; ++i) {
      total += census.count_on_host(i);
    }
    check_room_for_tuples(census, total);
  }
  Segments segments = Segments::from_lengths(census.counts());
  check_room_for_tuples(census, segments.total());
  return segments;
}

}  // namespace serrate::detail
