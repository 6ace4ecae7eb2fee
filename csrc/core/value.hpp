// Value: what is behind every Tensor, Ragged, Segments and scalar operand.
#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <thread>
#include <utility>
#include <vector>

#include "core/buffer.hpp"
#include "core/segment_tables.hpp"
#include "core/shape.hpp"
#include "serrate/array.hpp"

namespace serrate::detail {

struct Graph;

enum class Form : std::uint8_t { tensor, ragged, segments, scalar };

enum class Mutability : std::uint8_t {
  writable,
  read_only,
  sealed,  // Read-only, and exported only as a copy: a write would undo a Segments' validation.
};

// Marks a value that one thread is differentiating through, or writing to under a trace. Other
// threads and exports check it, since their use would go unrecorded. Copies are unmarked.
struct Claim {
  Claim() = default;
  Claim(const Claim& /*other*/) noexcept {}
  Claim& operator=(const Claim& /*other*/) noexcept { return *this; }  // NOLINT(*-self-assignment)
  ~Claim() = default;

  mutable std::atomic<int> count = 0;
  mutable std::atomic<std::thread::id> thread;

  void take() const {
    thread = std::this_thread::get_id();
    ++count;
  }
  void release() const { --count; }
  bool is_taken() const { return count.load(std::memory_order_relaxed) > 0; }
};

// An input or result of an op. An array without a buffer is a spec, like JAX's abstract values: the
// shape, dtype and device of a result that has not been computed.
struct Value {
  Form form = Form::tensor;
  DType dtype = DType::float32;
  Mutability access = Mutability::writable;
  bool untyped = false;  // Made from empty lists with no dtype, so concat ignores its dtype.
  Device device;
  Dims shape;  // A batch's has a kRagged for each table after B. That of segments is (B, kRagged).
  Dims strides;  // In elements. A row's is on the innermost ragged axis, and those before are 0.
  BufferPtr buffer;
  std::int64_t offset = 0;  // In elements.
  SegmentTables segments;
  std::shared_ptr<const std::vector<Value>> results;  // Of a tuple (see graph/results.hpp).

  std::uint64_t bits = 0;  // A scalar's value, in its compute type.
  bool integral = false;   // Whether a scalar was given as an integer or a bool.

  std::uint64_t trace = 0;  // Nonzero for a stand-in: the placeholder for `node` of that trace.
  int node = 0;
  std::weak_ptr<Graph> graph;
  Claim claim;

  int rank() const { return static_cast<int>(shape.size()); }
  bool is_ragged() const { return form == Form::ragged; }
  // Their number, which is also the index of the innermost.
  int ragged_axes() const { return segments.size(); }
  // The first axis of a row's shape. All of a dense value's axes count as trailing.
  int first_trailing_axis() const { return segments ? ragged_axes() + 1 : 0; }
  Memory memory() const { return {buffer.get(), offset * size_of(dtype)}; }
};

// The object is allocated non-const, because a stand-in is later overwritten with its real value.
inline ValuePtr share(Value value) { return std::make_shared<Value>(std::move(value)); }

// A row-major spec. It keeps as many of the tables as the shape has ragged axes, from the
// outermost.
Value spec(Dims shape, DType dtype, Device device, SegmentTables segments = nullptr);
// A row-major spec with the shape, device and segments of `like`.
Value spec_like(const Value& like, DType dtype);
Value segments_value(SegmentTablePtr table);

// How often the value's memory has been written in place.
inline std::uint64_t version_of(const Value& value) {
  return value.buffer ? value.buffer->version.load() : 0;
}

// A batch without its first `count` axes, whose entries the next axis then numbers in one run.
Value without_outer_axes(Value value, int count);
// A ragged value as a dense one of shape (total rows, ...). Other values are returned unchanged.
Value flat(Value value);
std::int64_t element_count(const Value& value);
bool is_row_major(const Value& value);
// Whether an operand has a value for each segment of its reader, at any depth, and none for each
// row.
bool is_per_segment(const Value& operand, const Value& reader);

// The lowest and highest element offsets that a strided view touches, relative to its first
// element. The view must have at least one element.
std::pair<std::int64_t, std::int64_t> reach(const Dims& shape, const Dims& strides);

}  // namespace serrate::detail
