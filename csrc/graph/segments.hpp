// Creates, transfers and compares segment tables. These run immediately, and are never traced.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string_view>

#include "core/value.hpp"

namespace serrate::detail {

// Takes offsets that are known to be valid, as a contiguous int64 value that nothing else holds.
std::shared_ptr<SegmentTable> make_segment_table(const Value& offsets, std::int64_t total,
                                                 std::int64_t max_length);
// A placeholder for a table that has not been computed. Any of its sizes may be kUnknown.
SegmentTablePtr unknown_segment_table(Device device, std::int64_t count,
                                      std::int64_t total = kUnknown,
                                      std::int64_t max_length = kUnknown);

// Builds a table from lengths or offsets on a GPU, and validates them there against `total`. It is
// also marked bad if `source`, the table that they were computed from, is bad, or if a length
// exceeds `limit`. That must be at least the mean length.
SegmentTablePtr device_checked_segment_table(const Value& numbers, bool is_offsets,
                                             std::int64_t total,
                                             const SegmentTable* source = nullptr,
                                             std::optional<std::int64_t> limit = {});
// The longest length, or kUnknown while tracing. For a table that is checked on the device it
// waits, and throws ValueError if the lengths were bad.
std::int64_t longest_length(const SegmentTable& table);

Value offsets_of(const SegmentTable& table);
// The table on `device`. Copies are cached in the original.
SegmentTablePtr segment_table_on(const SegmentTablePtr& table, Device device);

SegmentTables segment_tables_on(const SegmentTables& tables, Device device);

// The offsets of a table on any device, for the host to read.
class HostOffsets : public std::span<const std::int64_t> {
 public:
  explicit HostOffsets(const SegmentTablePtr& table);

 private:
  BufferPtr held_;
};

// The table with every length multiplied by `factor`.
SegmentTablePtr scaled(const SegmentTablePtr& table, std::int64_t factor);

// The table that divides the rows as `outer` divides the segments of `inner`. `inner` caches it.
SegmentTablePtr merged(const SegmentTablePtr& outer, const SegmentTablePtr& inner);
// The same for all ragged axes from `first` on.
SegmentTablePtr merged(const SegmentTables& tables, int first);

bool same_lengths(const SegmentTablePtr& a, const SegmentTablePtr& b);
// Throws ValueError, naming the first difference on the ragged axes that both have. Unknown tables
// pass if their counts can agree. In a CallerScope, those that are checked on the device are
// compared there (see DeviceChecks).
void check_same_lengths(std::string_view op, const SegmentTables& a, const SegmentTables& b);

}  // namespace serrate::detail
