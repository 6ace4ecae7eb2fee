// Lets an op that is written for axis 1 serve any ragged axis, by the law that
// op(r, axis = k)[i] == op(r[i], axis = k - 1).
#pragma once

#include <optional>
#include <span>
#include <string_view>

#include "serrate/array.hpp"

namespace serrate::detail {

// The one with the most ragged axes, or the first of those.
Array deepest_of(std::span<const Array> arrays);

// Some first axes of a batch, which an op takes off its operands and puts back on its results. Both
// are views, and with no such axes neither records anything.
class OuterAxes {
 public:
  // The first `count` axes of `like`, which has at least as many ragged axes.
  OuterAxes(std::string_view op, const Array& like, int count);
  // Those that leave the deepest of the operands with one ragged axis. They need one rank.
  OuterAxes(std::string_view op, std::span<const Array> operands);
  OuterAxes(std::string_view op, const Array& x) : OuterAxes(op, {&x, 1}) {}

  int count() const { return count_; }
  // A spec of these axes and the next: an element for each entry of a stripped operand.
  const Array& entries() const { return entries_.value(); }  // NOLINT(*-unchecked-optional-access)

  // `x` must have these axes and the next, with their lengths or with size 1. A 0-D one stays.
  Array strip(const Array& x) const;
  Array restore(const Array& x) const;

 private:
  std::string_view op_;
  int count_;
  std::optional<Array> entries_;
};

}  // namespace serrate::detail
