// Gathers and bounds checks. These loops are bound by memory latency, so they are compiled once
// rather than per instruction set. A negative index reads as zeros.
#pragma once

#include <cstddef>
#include <cstdint>
#include <type_traits>

#include "cpu/kernels.hpp"
#include "program/fault.hpp"

namespace serrate::detail::cpu {

// Passes the common sizes to `visit` as compile-time constants, so that its memcpy is inlined.
template <class Visit>
void with_size(std::int64_t bytes, Visit visit) {
  switch (bytes) {
    case 1: return visit(std::integral_constant<std::size_t, 1>{});
    case 2: return visit(std::integral_constant<std::size_t, 2>{});
    case 4: return visit(std::integral_constant<std::size_t, 4>{});
    case 8: return visit(std::integral_constant<std::size_t, 8>{});
    default: return visit(static_cast<std::size_t>(bytes));
  }
}

// Kind::check, which throws here.
void check_indices(Indexer indexer, std::byte* to, ValueRef indices, ValueRef sizes,
                   std::int64_t count);

// Kind::lookup, for elements of `size` bytes.
void look_up(std::byte* to, const std::byte* table, int size, ValueRef indices, std::int64_t count);

// `bytes` of each row of a table, whose rows start `pitch` bytes apart.
struct TableRows {
  const std::byte* data;
  std::int64_t pitch;
  std::int64_t bytes;
};

// Gathers the rows of the first `count` ids. It prefetches into the `later` ids that follow, so
// that their rows arrive while the caller computes.
void gather_rows(std::byte* to, TableRows table, const std::int64_t* ids, std::int64_t count,
                 std::int64_t later);
// The same for a table whose elements, of `size` bytes, lie `stride` elements apart in a row.
void gather_strided_rows(std::byte* to, TableRows table, int size, std::int64_t stride,
                         const std::int64_t* ids, std::int64_t count);

}  // namespace serrate::detail::cpu
