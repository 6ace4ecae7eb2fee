// Turns any integer keys into dense ids.
#pragma once

#include "serrate/array.hpp"

namespace serrate::detail {

struct Numbering {
  Tensor ids;   // For each key, as an int32, its index among the distinct ones.
  Tensor keys;  // The distinct ones, rising. They are read-only.
};

// For a vector of integers.
Numbering number_keys(const Tensor& keys);

}  // namespace serrate::detail
