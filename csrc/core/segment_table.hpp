// The offsets that divide a batch's rows into segments, like a CSR matrix's row pointers.
#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <mutex>
#include <vector>

#include "core/buffer.hpp"
#include "serrate/device.hpp"

namespace serrate::detail {

// What a Segments holds: validated offsets on one device. The mutable members are caches.
struct SegmentTable {
  Device device;
  BufferPtr offsets;  // count + 1 int64s rising from 0 to total. Null while tracing.
  std::int64_t count = 0;
  std::int64_t total = 0;
  std::int64_t max_length = 0;  // kUnknown if it is checked on the device: see longest_length.
  std::weak_ptr<const SegmentTable> origin;  // The table on another device that this is a copy of.

  // Whether the lengths were validated by a kernel, without the host reading them. That kernel
  // keeps the offsets in bounds even for bad lengths, and appends two int64s: 1 if they were bad,
  // and the longest length.
  bool is_checked_on_device = false;
  bool is_captured = false;  // Whether each replay of a CUDA graph makes the offsets anew.
  mutable std::atomic<std::int64_t> longest_read = -1;

  // An upper bound on the longest length, known without waiting for the device.
  std::int64_t length_bound() const { return is_checked_on_device ? total : max_length; }
  Memory bad_flag() const { return {offsets.get(), (count + 1) * 8}; }

  // Tables with one identity are known to be equal, which saves comparing them again.
  mutable std::atomic<std::uint64_t> identity = 0;

  mutable std::mutex mutex;                // Guards the members below.
  mutable std::shared_ptr<void> schedule;  // Whatever the device's engine derives from the lengths.
  mutable std::vector<std::shared_ptr<const SegmentTable>> copies;  // On other devices.
  // The last outer table that this one was merged with, and the result.
  mutable std::weak_ptr<const SegmentTable> merged_with;
  mutable std::shared_ptr<const SegmentTable> merged;
};

using SegmentTablePtr = std::shared_ptr<const SegmentTable>;

}  // namespace serrate::detail
