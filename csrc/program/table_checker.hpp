// Builds and validates segment tables on the device, so that the host need not synchronize.
#pragma once

#include <cstddef>
#include <span>

#include "core/segment_table.hpp"

namespace serrate::detail {

// Contiguous integers that describe segments, and are not yet validated.
struct TableSource {
  Memory numbers;
  bool is_int32 = false;    // Or else int64.
  bool is_offsets = false;  // Or else lengths.
  Memory inherited;         // The flag of a table that they come from, or null.
  std::int64_t limit = 0;   // A longer length is bad. It is at least the mean length.
};

// A flag is an int64 on the device that is not 0 if a check has failed. The check then also records
// a fault (see fault.hpp).
class TableChecker {
 public:
  // Completes a table that has its count and total.
  virtual void fill_table(SegmentTable& table, const TableSource& source) = 0;
  // The flag for two tables of one count that should be equal.
  virtual BufferPtr compare_tables(const SegmentTable& a, const SegmentTable& b) = 0;
  // If any flag is set, sets every bit of the buffers, which makes floats NaN.
  virtual void spoil(std::span<const Memory> flags, std::span<Buffer* const> buffers) = 0;
  // As Engine::raise_faults, but only for a fault that has reached the host by itself.
  virtual void poll_faults() = 0;

 protected:
  ~TableChecker() = default;
};

}  // namespace serrate::detail
