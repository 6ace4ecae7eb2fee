// A binary search in one loop, which an engine offers through Engine::searcher. Without it,
// rounds of gathers give the same results.
#pragma once

#include <cstdint>

#include "core/buffer.hpp"
#include "serrate/dtype.hpp"

namespace serrate::detail {

// Everything is contiguous, and not empty. NaN is the largest key.
struct SearchLaunch {
  DType dtype;  // The compute type of `sorted` and `values`.
  Memory sorted;
  Memory values;
  Memory places;        // For each value, as an int64, how many keys come before it.
  std::int64_t length;  // Of `sorted`.
  std::int64_t count;   // Of the values.
  bool passes_equals;   // Whether equal keys come before it too.
};

class Searcher {
 public:
  virtual void search(const SearchLaunch& launch) = 0;

 protected:
  ~Searcher() = default;
};

}  // namespace serrate::detail
