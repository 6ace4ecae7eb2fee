// Collects a call's device-side checks, and applies them to its results (see device_checks.hpp).
#include "graph/device_checks.hpp"

#include <algorithm>

#include "core/caller.hpp"
#include "program/engine.hpp"

namespace serrate::detail {
namespace {

thread_local DeviceChecks* outermost_checks = nullptr;

template <class List, class Item>
void add_once(List& list, const Item& item) {
  if (std::ranges::find(list, item) == list.end()) list.push_back(item);
}

}  // namespace

DeviceChecks::DeviceChecks() : is_outermost_(outermost_checks == nullptr) {
  if (is_outermost_) outermost_checks = this;
}

DeviceChecks::~DeviceChecks() {
  if (is_outermost_) outermost_checks = nullptr;
}

void DeviceChecks::note_input(const Value& input) {
  // A tuple's results were checked when they were computed.
  if (!is_outermost_ || input.device.framework == Framework::cpu || input.results) return;
  for (const SegmentTablePtr& table : input.segments.all()) {
    if (table->is_checked_on_device) add_once(tables_, table);
  }
  if (input.device == polled_ || current_caller() == nullptr) return;
  polled_ = input.device;
  engine_of(polled_).table_checker()->poll_faults();
}

void DeviceChecks::note(const SegmentTablePtr& table) {
  if (outermost_checks != nullptr) add_once(outermost_checks->tables_, table);
}

void DeviceChecks::note_equal(const SegmentTablePtr& a, const SegmentTablePtr& b) {
  if (outermost_checks == nullptr) return;
  add_once(outermost_checks->pairs_, a < b ? std::pair(a, b) : std::pair(b, a));
}

void DeviceChecks::finish(std::span<const ValuePtr> results,
                          std::span<const ValuePtr> inputs) const {
  SmallVector<Device, 2> devices;
  for (const SegmentTablePtr& table : tables_) add_once(devices, table->device);
  for (const auto& pair : pairs_) add_once(devices, pair.first->device);
  for (const Device device : devices) finish_on(device, results, inputs);
}

void DeviceChecks::finish_on(Device device, std::span<const ValuePtr> results,
                             std::span<const ValuePtr> inputs) const {
  TableChecker& checker = *engine_of(device).table_checker();
  SmallVector<Memory, 4> flags;
  SmallVector<BufferPtr, 2> comparisons;
  for (const SegmentTablePtr& table : tables_) {
    if (table->device == device) flags.push_back(table->bad_flag());
  }
  for (const auto& [a, b] : pairs_) {
    if (a->device != device) continue;
    comparisons.push_back(checker.compare_tables(*a, *b));
    flags.push_back({comparisons.back().get()});
  }
  SmallVector<Buffer*, 4> buffers;
  const auto add = [&](const Value& result) {
    if (!result.buffer || result.device != device || !is_float(result.dtype)) return;
    if (std::ranges::find(inputs, result.buffer, &Value::buffer) != inputs.end()) return;
    if (result.buffer->bytes > 0) add_once(buffers, result.buffer.get());
  };
  for (const ValuePtr& result : results) {
    add(*result);
    if (result->results) std::ranges::for_each(*result->results, add);
  }
  checker.spoil(flags, buffers);
}

}  // namespace serrate::detail
