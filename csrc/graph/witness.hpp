// Detects writes by another library, such as NumPy, to memory that serrate has borrowed.
#pragma once

#include <cstring>
#include <utility>

#include "graph/memory.hpp"

namespace serrate::detail {

// Keeps a copy of the memory to compare with, since such writes do not bump the buffer's version.
class Witness {
 public:
  explicit Witness(ValuePtr borrowed) : borrowed_(std::move(borrowed)), copy_(copied(*borrowed_)) {}

  const Value& borrowed() const { return *borrowed_; }

  bool has_changed() const {
    const std::size_t bytes = element_count(copy_) * size_of(copy_.dtype);
    return bytes > 0 && std::memcmp(contiguous(*borrowed_).memory().address(),
                                    copy_.memory().address(), bytes) != 0;
  }

 private:
  ValuePtr borrowed_;
  Value copy_;
};

}  // namespace serrate::detail
