// Counts a launch's operands against kMaxOperands. The fuser, the code that lays out a launch and
// the engines all count through this class, so they agree on what fits in a kernel's parameters.
#pragma once

#include <cstdint>

#include "program/program.hpp"

namespace serrate::detail {

class OperandBudget {
 public:
  // Each output is an operand, and so is the fault record of a Program that checks indices.
  OperandBudget(std::int64_t outputs, bool checks)
      : free_(kMaxOperands - outputs - (checks ? 1 : 0)) {}

  // An input is one operand. A gather's ids, or explicit row strides, are a second.
  void add_input(bool has_ids_or_strides = false) { free_ -= has_ids_or_strides ? 2 : 1; }

  bool fits() const { return free_ >= 0; }
  bool has_room() const { return free_ > 0; }

  // Adds ids or strides to an input that is already counted. False if there is no room for them.
  bool try_add_ids_or_strides() {
    if (!has_room()) return false;
    --free_;
    return true;
  }

 private:
  std::int64_t free_;
};

}  // namespace serrate::detail
