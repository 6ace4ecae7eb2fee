// Allocation, strided copies and transfers, and the axis merging that precedes every map launch.
#include "graph/memory.hpp"

#include <array>
#include <bit>

#include "core/caller.hpp"
#include "core/message.hpp"
#include "graph/launch/axis_order.hpp"
#include "program/builder.hpp"
#include "program/engine.hpp"

namespace serrate::detail {
namespace {

// Copying through unsigned integers keeps every bit, NaN payloads included.
const Program& copy_program(int element_size) {
  static const auto programs = [] {
    std::array<ProgramPtr, 4> built;
    for (int i = 0; i < std::ssize(built); ++i) {
      ProgramBuilder builder;
      const auto dtype = static_cast<DType>(static_cast<int>(DType::uint8) + i);
      builder.store(builder.load(0, dtype, Level::row), Level::row);
      built[i] = builder.finish().program;
    }
    return new std::array(built);  // Never destroyed: other threads may outlive `main`.
  }();
  return *(*programs)[std::countr_zero(static_cast<unsigned>(element_size))];
}

// The stride of a value along an axis of a shape that it broadcasts to.
std::int64_t stride_along(const Value& value, int axis, int rank) {
  const int own = axis - (rank - value.rank());
  return own < 0 || value.shape[own] == 1 ? 0 : value.strides[own];
}

[[noreturn]] void refuse_float64(Device device) {
  fail<TypeError>(device,
                  " has no float64. Use float32, as in x.astype(serrate.float32) before "
                  "the move, or another device.");
}

}  // namespace

Engine& engine_for(const Program& program, Device device) {
  Engine& engine = engine_of(device);
  if (engine.has_float64) return engine;
  for (const Instruction& instruction : program.instructions) {
    if (instruction.type == DType::float64) refuse_float64(device);
  }
  return engine;
}

ResultAllocator*& result_allocator() {
  thread_local ResultAllocator* allocator = nullptr;
  return allocator;
}

void allocate(Value& value) {
  std::int64_t bytes = 0;
  if (__builtin_mul_overflow(element_count(value), size_of(value.dtype), &bytes)) {
    fail<MemoryError>("cannot allocate shape ", format_shape(value.shape), " of ", value.dtype,
                      " on ", value.device, ": it needs more than 2**63 bytes.");
  }
  Engine& engine = engine_of(value.device);
  if (value.dtype == DType::float64 && !engine.has_float64) refuse_float64(value.device);
  const bool is_callers = value.device.framework == Framework::cuda &&
                          result_allocator() != nullptr && !LastingMemory::is_wanted();
  value.buffer = is_callers ? result_allocator()->allocate_result(value) : engine.allocate(bytes);
  value.offset = 0;
}

void run_map(const Program& program, std::span<const Value* const> inputs,
             std::span<const Value* const> outputs, std::span<const std::uint64_t> scalars) {
  const Value& domain = *outputs[0];
  if (element_count(domain) == 0) return;
  SmallVector<const Value*, 4> values(inputs.begin(), inputs.end());
  for (const Value* output : outputs) values.push_back(output);
  SmallVector<MapOperand, 4> operands;
  for (const Value* value : values) operands.push_back({.memory = value->memory()});

  Dims shape;
  for (const int axis : long_axes_in_memory(domain)) {
    const std::int64_t size = domain.shape[axis];
    bool merges = !shape.empty();
    for (std::size_t i = 0; merges && i < values.size(); ++i) {
      merges = operands[i].strides.back() == size * stride_along(*values[i], axis, domain.rank());
    }
    if (!merges) shape.push_back(1);
    shape.back() *= size;
    for (std::size_t i = 0; i < values.size(); ++i) {
      if (!merges) operands[i].strides.push_back(0);
      operands[i].strides.back() = stride_along(*values[i], axis, domain.rank());
    }
  }
  if (shape.empty()) {
    shape.push_back(1);
    for (MapOperand& operand : operands) operand.strides.push_back(1);
  }
  const std::span<const MapOperand> all = operands;
  engine_for(program, domain.device)
      .run(MapLaunch{program, shape, all.first(inputs.size()), all.last(outputs.size()), scalars});
}

MemoryRange::MemoryRange(const Value& value) {
  const Value rows = flat(value);
  if (element_count(rows) == 0) return;
  const auto data = reinterpret_cast<std::intptr_t>(rows.buffer->data);
  const bool is_handle = rows.device.framework == Framework::opencl;
  const auto [first, last] = reach(rows.shape, rows.strides);
  space = is_handle ? data : 0;
  begin = (is_handle ? 0 : data) + (rows.offset + first) * size_of(rows.dtype);
  end = begin + (last - first + 1) * size_of(rows.dtype);
}

bool are_same_elements(const Value& a, const Value& b) {
  return a.dtype == b.dtype && a.shape == b.shape && a.strides == b.strides &&
         MemoryRange(a) == MemoryRange(b);
}

void copy_into(const Value& to, const Value& from) {
  const Value target = flat(to);
  const Value source = flat(from);
  run_map(copy_program(size_of(to.dtype)), std::array{&source}, std::array{&target}, {});
}

Value copied(const Value& value) {
  Value copy = spec_like(value, value.dtype);
  allocate(copy);
  copy_into(copy, value);
  return copy;
}

Value contiguous(const Value& value) { return is_row_major(value) ? value : copied(value); }

void transfer(Device to_device, Memory to, Device from_device, Memory from, std::size_t bytes) {
  Engine& target = engine_of(to_device);
  Engine& source = engine_of(from_device);
  ++target.counters.transfers;
  ++source.counters.transfers;
  source.raise_faults();
  if (bytes == 0) return;
  if (from_device == serrate::cpu()) return target.write(to, from.address(), bytes);
  if (to_device == serrate::cpu()) return source.read(to.address(), from, bytes);
  const BufferPtr staging = engine_of(serrate::cpu()).allocate(bytes);
  source.read(staging->data, from, bytes);
  target.write(to, staging->data, bytes);
}

}  // namespace serrate::detail
