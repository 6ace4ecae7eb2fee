// Segment tables: their construction, their cached copies and merges, and equality of lengths.
#include "graph/segments.hpp"

#include <algorithm>
#include <array>
#include <string>

#include "core/caller.hpp"
#include "core/message.hpp"
#include "core/scalar.hpp"
#include "graph/device_checks.hpp"
#include "graph/memory.hpp"
#include "graph/primitives.hpp"
#include "program/engine.hpp"

namespace serrate::detail {
namespace {

std::atomic<std::uint64_t> table_count = 0;

ValuePtr combine(Op op, const ValuePtr& a, const ValuePtr& b) {
  return apply(kElementwise, {a, b}, ElementwiseAttrs{op, DType::int64});
}

// Compares on the first table's device, so that one byte comes back rather than all the offsets.
bool offsets_equal(const SegmentTablePtr& a, const SegmentTablePtr& b) {
  const ValuePtr equal =
      combine(Op::equal, share(offsets_of(*a)), share(offsets_of(*segment_table_on(b, a->device))));
  const ValuePtr all =
      apply(kReduce, {equal}, AlongAttrs{.axes = only(0), .reducer = Reducer::min});
  std::uint8_t result = 0;
  engine_of(a->device).read(&result, all->memory(), 1);
  return result != 0;
}

// The first one, in words.
std::optional<std::string> difference_between(const SegmentTablePtr& a, const SegmentTablePtr& b) {
  if (differ(a->count, b->count)) {
    return message("one has ", a->count, " segments and the other ", b->count);
  }
  if (!a->offsets || !b->offsets || a->identity == b->identity) return {};
  if ((a->is_checked_on_device || b->is_checked_on_device) && current_caller() != nullptr &&
      a->device == b->device) {
    if (a->total != b->total)
      return message("one has ", a->total, " rows and the other ", b->total);
    DeviceChecks::note_equal(a, b);
    return {};
  }
  if (same_lengths(a, b)) return {};
  const HostOffsets first(a);
  const HostOffsets second(b);
  const auto end = std::ranges::mismatch(first, second).in1 - first.begin();
  return message("segment ", end - 1, " has ", first[end] - first[end - 1], " rows in one and ",
                 second[end] - second[end - 1], " in the other");
}

ValuePtr merged_offsets(const SegmentTable& outer, const SegmentTable& inner) {
  return apply(kLookup, {share(offsets_of(inner)), share(offsets_of(outer))});
}

// It waits for the device.
std::int64_t longest_between(const Value& offsets) {
  if (offsets.shape[0] == 1) return 0;
  Value starts = offsets;
  --starts.shape[0];
  Value ends = starts;
  ++ends.offset;
  const ValuePtr lengths = combine(Op::subtract, share(std::move(ends)), share(std::move(starts)));
  const ValuePtr longest =
      apply(kReduce, {lengths}, AlongAttrs{.axes = only(0), .reducer = Reducer::max});
  std::int64_t result = 0;
  engine_of(offsets.device).read(&result, longest->memory(), sizeof result);
  return result;
}

}  // namespace

std::shared_ptr<SegmentTable> make_segment_table(const Value& offsets, std::int64_t total,
                                                 std::int64_t max_length) {
  auto table = std::make_shared<SegmentTable>();
  table->device = offsets.device;
  table->offsets = offsets.buffer;
  table->count = offsets.shape[0] - 1;
  table->total = total;
  table->max_length = max_length;
  table->identity = ++table_count;
  return table;
}

SegmentTablePtr unknown_segment_table(Device device, std::int64_t count, std::int64_t total,
                                      std::int64_t max_length) {
  return make_segment_table(spec({count + 1}, DType::int64, device), total, max_length);
}

SegmentTablePtr device_checked_segment_table(const Value& numbers, bool is_offsets,
                                             std::int64_t total, const SegmentTable* source,
                                             std::optional<std::int64_t> limit) {
  const std::int64_t count = numbers.shape[0] - (is_offsets ? 1 : 0);
  const Value given = contiguous(numbers);
  Engine& engine = engine_of(given.device);
  const auto table = make_segment_table(spec({count + 1}, DType::int64, given.device),
                                        count > 0 ? total : 0, kUnknown);
  table->is_checked_on_device = true;
  table->is_captured = engine.is_capturing();
  engine.table_checker()->fill_table(
      *table, {.numbers = given.memory(),
               .is_int32 = given.dtype == DType::int32,
               .is_offsets = is_offsets,
               .inherited = source != nullptr ? source->bad_flag() : Memory{},
               .limit = limit.value_or(total)});
  if (source == nullptr || limit) DeviceChecks::note(table);
  return table;
}

std::int64_t longest_length(const SegmentTable& table) {
  if (!table.is_checked_on_device) return table.max_length;
  if (table.longest_read >= 0 && !table.is_captured) return table.longest_read;
  Engine& engine = engine_of(table.device);
  std::array<std::int64_t, 2> words = {};
  engine.read(words.data(), table.bad_flag(), sizeof words);
  engine.raise_faults();
  const auto [is_bad, longest] = words;
  if (is_bad != 0) {
    fail<ValueError>("Segments: these were made from lengths or offsets that do not describe ",
                     table.total, " rows, so they cannot be read.");
  }
  return table.longest_read = longest;
}

Value offsets_of(const SegmentTable& table) {
  const std::int64_t size = table.count == kUnknown ? kUnknown : table.count + 1;
  Value offsets = spec({size}, DType::int64, table.device);
  offsets.buffer = table.offsets;
  offsets.access = Mutability::sealed;
  return offsets;
}

SegmentTablePtr segment_table_on(const SegmentTablePtr& table, Device device) {
  if (table->device == device) return table;
  if (!table->offsets) return unknown_segment_table(device, table->count, table->total);
  // Copy from the original, or moving back and forth would build a chain of copies.
  if (const SegmentTablePtr origin = table->origin.lock()) return segment_table_on(origin, device);
  const auto on_device = [device](const SegmentTablePtr& copy) { return copy->device == device; };
  {
    const std::scoped_lock lock(table->mutex);
    const auto found = std::ranges::find_if(table->copies, on_device);
    if (found != table->copies.end()) return *found;
  }
  // The copy is made outside the lock: allocating may run another library's deleter.
  const std::int64_t longest = longest_length(*table);
  Engine& engine = engine_of(device);
  const LastingMemory lasting;
  Value offsets = spec({table->count + 1}, DType::int64, device);
  offsets.buffer = engine.allocate((table->count + 1) * sizeof(std::int64_t));
  transfer(device, offsets.memory(), table->device, {table->offsets.get()},
           (table->count + 1) * sizeof(std::int64_t));
  const auto copy = make_segment_table(offsets, table->total, longest);
  if (table->is_captured) return copy;  // The next replay may change the original.
  copy->origin = table;
  copy->identity = table->identity.load();
  if (engine.is_capturing()) return copy;

  const std::scoped_lock lock(table->mutex);
  const auto found = std::ranges::find_if(table->copies, on_device);
  return found != table->copies.end() ? *found : table->copies.emplace_back(copy);
}

SegmentTables segment_tables_on(const SegmentTables& tables, Device device) {
  return tables.transformed(
      [device](const SegmentTablePtr& table) { return segment_table_on(table, device); });
}

HostOffsets::HostOffsets(const SegmentTablePtr& table)
    : held_(segment_table_on(table, Device{})->offsets) {
  span::operator=(
      {static_cast<const std::int64_t*>(held_->data), static_cast<std::size_t>(table->count + 1)});
}

SegmentTablePtr scaled(const SegmentTablePtr& table, std::int64_t factor) {
  if (factor == 1) return table;
  const ValuePtr offsets = combine(Op::multiply, share(offsets_of(*table)),
                                   scalar_value("multiply", factor, DType::int64));
  if (table->is_checked_on_device) {
    return device_checked_segment_table(*offsets, true, table->total * factor, table.get());
  }
  return make_segment_table(*offsets, table->total * factor, table->max_length * factor);
}

SegmentTablePtr merged(const SegmentTablePtr& outer, const SegmentTablePtr& inner) {
  if (!outer->offsets || !inner->offsets) {
    return unknown_segment_table(inner->device, outer->count, inner->total);
  }
  {
    const std::scoped_lock lock(inner->mutex);
    if (inner->merged_with.lock() == outer) return inner->merged;
  }
  const SegmentTable* const source = outer->is_checked_on_device   ? outer.get()
                                     : inner->is_checked_on_device ? inner.get()
                                                                   : nullptr;
  // A capture cannot wait for the longest length, nor keep offsets that only its replays write.
  if (source != nullptr || engine_of(inner->device).is_capturing()) {
    return device_checked_segment_table(*merged_offsets(*outer, *inner), true, inner->total,
                                        source);
  }
  const LastingMemory lasting;
  const ValuePtr offsets = merged_offsets(*outer, *inner);
  SegmentTablePtr table = make_segment_table(*offsets, inner->total, longest_between(*offsets));
  SegmentTablePtr replaced = table;  // Freed outside the lock.
  const std::scoped_lock lock(inner->mutex);
  inner->merged_with = outer;
  inner->merged.swap(replaced);
  return table;
}

SegmentTablePtr merged(const SegmentTables& tables, int first) {
  const SegmentTablePtr& outer = tables.of_axis(first);
  return first == tables.size() ? outer : merged(outer, merged(tables, first + 1));
}

bool same_lengths(const SegmentTablePtr& a, const SegmentTablePtr& b) {
  if (a->identity == b->identity) return true;
  if (a->count != b->count || a->total != b->total || longest_length(*a) != longest_length(*b) ||
      !offsets_equal(a, b)) {
    return false;
  }
  if (a->is_captured || b->is_captured) return true;
  a->identity = b->identity = std::min(a->identity.load(), b->identity.load());
  return true;
}

void check_same_lengths(std::string_view op, const SegmentTables& a, const SegmentTables& b) {
  if (a == b) return;
  const bool is_nested = a.size() > 1 || b.size() > 1;
  for (int axis = 1; axis <= std::min(a.size(), b.size()); ++axis) {
    if (const auto difference = difference_between(a.of_axis(axis), b.of_axis(axis))) {
      fail<ValueError>(op, ": two ragged batches need equal lengths, but ",
                       is_nested ? message("on axis ", axis, " ") : "", *difference, ".");
    }
  }
}

}  // namespace serrate::detail
