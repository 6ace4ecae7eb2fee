#pragma once

#include <cstdint>
#include <string>

#include "serrate/export.hpp"

namespace serrate::detail {

// An environment variable, or "" if it is not set.
std::string environment(const char* name);

// SERRATE_POISON=1: engines fill each new buffer with garbage, and check guard bytes around it.
bool poison_enabled();

// This thread's CUDA stream; 0 is the legacy stream.
SERRATE_API std::uintptr_t& current_stream();

}  // namespace serrate::detail
