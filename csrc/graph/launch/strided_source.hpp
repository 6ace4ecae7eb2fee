// Lets a gather read a strided source where it lies. Its row-major indices become offsets, by
// arithmetic on scalars, so that sizes and strides are arguments of the launch.
#pragma once

#include <cstdint>
#include <span>

#include "core/value.hpp"
#include "program/builder.hpp"

namespace serrate::detail {

// The first `axes` axes of a dense value.
struct StridedAxes {
  StridedAxes(const Value& value, int axes);

  static constexpr int word_count(int axes) { return 2 * axes; }

  // The offset of their lowest element from their first. The offsets below count from there, since
  // a negative one would select nothing.
  std::int64_t lowest = 0;
  // Two for each axis: its size and its stride. The first axis has -lowest in place of its size.
  Dims words;
};

// The offset of an index, given the words of at least one axis. A negative index is unchanged.
Term strided_offset(ProgramBuilder& builder, Term index, std::span<const Term> words);
// The same for a real array of ids.
ValuePtr strided_offsets(const ValuePtr& ids, const StridedAxes& axes);

// Whether a gather that reads `elements` of a source is faster from a contiguous copy, which is
// then no larger than what it reads. Never on a GPU, where sizes must not choose the kernel.
bool prefers_copy(const Value& source, std::int64_t elements);

}  // namespace serrate::detail
