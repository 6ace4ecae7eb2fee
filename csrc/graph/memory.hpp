// Allocates and copies real values. Nothing here goes through `apply`, so traces and tapes do not
// see it.
#pragma once

#include <cstdint>
#include <span>

#include "core/value.hpp"
#include "program/engine.hpp"

namespace serrate::detail {

// The device's engine. Throws TypeError if the Program computes in a type that the device lacks.
Engine& engine_for(const Program& program, Device device);

// Lets a calling library, such as PyTorch, allocate the CUDA memory of any value that may become a
// result.
class ResultAllocator {
 public:
  virtual BufferPtr allocate_result(const Value& spec) = 0;

 protected:
  ~ResultAllocator() = default;
};

// This thread's, or null.
ResultAllocator*& result_allocator();

// Allocates a buffer for a spec, whose strides must be dense in some axis order.
void allocate(Value& value);

// Runs a map Program over dense values, which broadcast to the outputs' shape.
void run_map(const Program& program, std::span<const Value* const> inputs,
             std::span<const Value* const> outputs, std::span<const std::uint64_t> scalars);

// The bytes between a value's lowest and highest address, for overlap tests. Two buffers may wrap
// the same memory, so these are absolute addresses. OpenCL has none: there `space` identifies the
// buffer.
struct MemoryRange {
  explicit MemoryRange(const Value& value);
  bool overlaps(const MemoryRange& other) const {
    return space == other.space && begin < other.end && other.begin < end;
  }
  auto operator<=>(const MemoryRange&) const = default;

  std::intptr_t space = 0;
  std::intptr_t begin = 0;
  std::intptr_t end = 0;
};

// Whether two dense values have the same elements at the same addresses.
bool are_same_elements(const Value& a, const Value& b);

// Copies bits between values of one dtype, on one device, that do not overlap. `from` broadcasts.
void copy_into(const Value& to, const Value& from);
// A row-major copy.
Value copied(const Value& value);
// The value itself if it is row-major, else a copy.
Value contiguous(const Value& value);

// Copies bytes between two different devices.
void transfer(Device to_device, Memory to, Device from_device, Memory from, std::size_t bytes);

}  // namespace serrate::detail
