// An operand is read in place, unless its vectors are strided or misaligned.
#include "graph/launch/attention.hpp"

#include <algorithm>

#include "core/scalar.hpp"
#include "graph/memory.hpp"
#include "graph/primitives.hpp"
#include "graph/segments.hpp"
#include "program/engine.hpp"

namespace serrate::detail {
namespace {

// A launch, with the copies that it reads.
class FittedAttention {
 public:
  explicit FittedAttention(const AttentionProblem& problem)
      : launch{.dtype = problem.q.dtype,
               .queries = segmentation_of(problem.q),
               .keys = segmentation_of(problem.v.is_ragged() ? problem.k : problem.v),
               .heads = heads_of(problem.q),
               .groups = heads_of(problem.k),
               .key_width = problem.k.shape.back(),
               .value_width = problem.v.shape.back(),
               .scale = problem.scale,
               .left = problem.left,
               .right = problem.right,
               .score = problem.score},
        device_(problem.q.device) {
    launch.q = operand(problem.q);
    launch.k = operand(problem.k);
    launch.v = operand(problem.v);
    if (problem.k.is_ragged() != problem.v.is_ragged()) {
      check_equal_lengths(problem.k.is_ragged() ? problem.k : problem.v);
    }
  }

  HeadsOperand operand(const Value& x) {
    const HeadsOperand in_place = strided(x);
    const std::int64_t strides =
        in_place.segment_stride | in_place.row_stride | in_place.head_stride;
    const bool fits = (x.shape.back() == 1 || x.strides.back() == 1) && is_aligned(x) &&
                      strides * size_of(x.dtype) % launch.alignment() == 0;
    return fits || element_count(x) == 0 ? in_place : strided(held_copy(x));
  }

  Memory row_major(const Value& x, bool needs_alignment = false) {
    const bool fits = is_row_major(x) && (!needs_alignment || is_aligned(x));
    return fits ? x.memory() : held_copy(x).memory();
  }

  void run() const {
    const Program* program = launch.score.program;
    (program != nullptr ? engine_for(*program, device_) : engine_of(device_)).run(launch);
  }

  AttentionLaunch launch;

 private:
  // The stride of an axis of size 1 means nothing, so it must not force a copy.
  static HeadsOperand strided(const Value& x) {
    const auto stride = [&x](int axis) { return x.shape[axis] == 1 ? 0 : x.strides[axis]; };
    return {.memory = x.memory(),
            .segment_stride = x.is_ragged() ? 0 : stride(0) - x.shape[1] * stride(1),
            .row_stride = stride(1),
            .head_stride = x.rank() == 4 ? stride(2) : 0};
  }

  bool is_aligned(const Value& x) const {
    const bool is_handle = x.device.framework == Framework::opencl;
    const auto start = is_handle || !x.buffer ? 0 : reinterpret_cast<std::intptr_t>(x.buffer->data);
    return (start + x.memory().offset) % launch.alignment() == 0;
  }

  Value held_copy(const Value& x) {
    Value copy = copied(x);
    copies_.push_back(copy.buffer);
    return copy;
  }

  // Beside a dense operand, a batch has the right total. Where the host does not know its longest
  // length, the device checks that.
  void check_equal_lengths(const Value& batch) const {
    const SegmentTable& table = *batch.segments;
    if (!table.is_checked_on_device) return;
    device_checked_segment_table(offsets_of(table), true, table.total, &table, launch.keys.length);
  }

  Device device_;
  SmallVector<BufferPtr, 4> copies_;
};

}  // namespace

void launch_attention(const AttentionProblem& problem, std::span<Value> results) {
  for (Value& result : results) allocate(result);
  if (element_count(problem.q) == 0) return;
  FittedAttention fitted(problem);
  fitted.launch.out = results[0].memory();
  fitted.launch.logsumexp = results[1].memory();
  fitted.run();
}

void launch_attention_gradients(const AttentionProblem& problem, const AttentionPullback& pullback,
                                std::span<Value> results) {
  if (element_count(problem.q) == 0) {
    const ValuePtr zero = scalar_value("attention", 0, problem.q.dtype);
    for (Value& result : results) result = *apply(kBroadcastLike, {zero, share(result)});
    return;
  }
  for (Value& result : results) allocate(result);
  FittedAttention fitted(problem);
  fitted.launch.out = fitted.row_major(pullback.out, true);
  fitted.launch.logsumexp = fitted.row_major(pullback.logsumexp);
  const Value* of_logsumexp = pullback.logsumexp_cotangent;
  fitted.launch.gradients = AttentionGradients{
      .out_cotangent = fitted.operand(pullback.out_cotangent),
      .logsumexp_cotangent = of_logsumexp != nullptr ? fitted.row_major(*of_logsumexp) : Memory{},
      .q = results[0].memory(),
      .k = results[1].memory(),
      .v = results[2].memory()};
  fitted.run();
}

}  // namespace serrate::detail
