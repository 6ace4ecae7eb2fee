// Internals of CallerScope, within which serrate uses another library's stream and allocator.
#pragma once

#include "serrate/caller.hpp"

namespace serrate::detail {

// The Caller of this thread's innermost CallerScope, or null.
Caller* current_caller();

// While one exists, this thread allocates from serrate's own pool rather than the caller's. Use it
// for memory that a cache keeps beyond the call. During CUDA graph capture, the caller's allocator
// is still used.
class LastingMemory {
 public:
  LastingMemory();
  ~LastingMemory();
  LastingMemory(const LastingMemory&) = delete;
  LastingMemory& operator=(const LastingMemory&) = delete;

  static bool is_wanted();
};

}  // namespace serrate::detail
