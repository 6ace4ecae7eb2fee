// The mask family: counts and lists true elements, many bytes at a time. A sparse mask is bound by
// memory, so these loops are compiled once rather than per instruction set.
#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <numeric>

#include "cpu/families.hpp"
#include "cpu/runtime/threads.hpp"

namespace serrate::detail::cpu {
namespace {

using MaskBytes = std::uint8_t __attribute__((vector_size(16)));

constexpr std::int64_t kMaskLine = 64;

// For each lane of the vectors in a line, how many are false, negated.
MaskBytes false_lanes(const std::byte* line) {
  MaskBytes sum = {};
  for (std::size_t i = 0; i < kMaskLine; i += sizeof sum) {
    MaskBytes bytes;
    std::memcpy(&bytes, line + i, sizeof bytes);
    sum += std::bit_cast<MaskBytes>(bytes == 0);
  }
  return sum;
}

bool has_true(const std::byte* line) {
  MaskBytes any = {};
  for (std::size_t i = 0; i < kMaskLine; i += sizeof any) {
    MaskBytes bytes;
    std::memcpy(&bytes, line + i, sizeof bytes);
    any |= bytes;
  }
  const auto words = std::bit_cast<std::array<std::uint64_t, 2>>(any);
  return (words[0] | words[1]) != 0;
}

// A bit for each byte of a line, the first one lowest.
std::uint64_t true_bits(const std::byte* line) {
  static_assert(std::endian::native == std::endian::little);
  constexpr std::uint64_t kLowBits = 0x7f7f7f7f7f7f7f7f;
  constexpr std::uint64_t kCollect = 0x0002040810204081;  // Moves each top bit to the last byte.
  std::uint64_t bits = 0;
  for (int i = 0; i < kMaskLine; i += 8) {
    std::uint64_t word = 0;
    std::memcpy(&word, line + i, sizeof word);
    const std::uint64_t top_bits = (((word & kLowBits) + kLowBits) | word) & ~kLowBits;
    bits |= (top_bits * kCollect >> 56) << i;
  }
  return bits;
}

std::int64_t count_true(const std::byte* mask, Range range) {
  constexpr int kLinesInByte = 63;  // Before a lane's count overflows.
  std::int64_t count = range.size();
  std::int64_t i = range.begin;
  while (i + kMaskLine <= range.end) {
    MaskBytes falses = {};
    for (int line = 0; line < kLinesInByte && i + kMaskLine <= range.end; ++line, i += kMaskLine) {
      falses -= false_lanes(mask + i);
    }
    for (std::size_t lane = 0; lane < sizeof falses; ++lane) count -= falses[lane];
  }
  return count - std::count(mask + i, mask + range.end, std::byte{0});
}

// It fills exactly the range from `to` up to `end`, even if another thread writes to the mask.
void list_true(const std::byte* mask, Range range, std::int64_t* to, std::int64_t* end) {
  std::int64_t i = range.begin;
  for (; i + kMaskLine <= range.end && to != end; i += kMaskLine) {
    if (!has_true(mask + i)) continue;
    for (std::uint64_t bits = true_bits(mask + i); bits != 0 && to != end; bits &= bits - 1) {
      *to++ = i + std::countr_zero(bits);
    }
  }
  for (; i < range.end && to != end; ++i) {
    if (mask[i] != std::byte{0}) *to++ = i;
  }
  std::fill(to, end, range.begin);
}

}  // namespace

void run_mask(const MaskLaunch& launch) {
  const std::byte* mask = launch.mask.address();
  auto* counts = reinterpret_cast<std::int64_t*>(launch.counts.address());
  const std::int64_t part_size = launch.part_size();
  const std::int64_t parts = launch.parts();
  const auto range_of = [&](std::int64_t part) {
    return Range{part * part_size, std::min((part + 1) * part_size, launch.size)};
  };
  const std::int64_t task_total = std::min(task_count(launch.size / 4 + 4 * launch.total), parts);
  share_tasks(task_total, [&](Tasks& tasks) {
    while (const auto task = tasks.take()) {
      const Range own = part_of(parts, task_total, *task);
      if (launch.only_counts()) {
        for (auto part = own.begin; part < own.end; ++part) {
          counts[part] = count_true(mask, range_of(part));
        }
        continue;
      }
      auto* indices = reinterpret_cast<std::int64_t*>(launch.indices.address());
      std::int64_t start = std::accumulate(counts, counts + own.begin, std::int64_t{0});
      for (auto part = own.begin; part < own.end && start < launch.total; ++part) {
        const std::int64_t end = std::min(start + counts[part], launch.total);
        list_true(mask, range_of(part), indices + start, indices + end);
        start = end;
      }
      if (own.end == parts && start < launch.total) {
        std::fill(indices + start, indices + launch.total, 0);
      }
    }
  });
}

}  // namespace serrate::detail::cpu
