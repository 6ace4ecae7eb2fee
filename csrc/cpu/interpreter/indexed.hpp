// Reading memory through indices. These loops wait for memory, not for arithmetic, so one copy of
// them serves every instruction set. A negative index stands for zeros.
#pragma once

#include <cstddef>
#include <cstdint>

#include "cpu/kernels.hpp"
#include "program/fault.hpp"

namespace serrate::detail::cpu {

// Kind::check, which throws here.
void check_indices(Indexer indexer, std::byte* to, Operand indices, Operand sizes,
                   std::int64_t count);

// Kind::lookup, for elements of `size` bytes.
void look_up(std::byte* to, const std::byte* table, int size, Operand indices, std::int64_t count);

// `bytes` of each row of a table, whose rows start `pitch` bytes apart.
struct TableRows {
  const std::byte* data;
  std::int64_t pitch;
  std::int64_t bytes;
};

// Copies the rows that the first `count` ids name. It starts to fetch those of the `later` ids that
// follow, so that they arrive while the caller computes.
void gather_rows(std::byte* to, TableRows table, const std::int64_t* ids, std::int64_t count,
                 std::int64_t later);

}  // namespace serrate::detail::cpu
