// The Segments class: building it from lengths or offsets, validating them, and reading them back.
#include <limits>

#include "core/message.hpp"
#include "core/scalar.hpp"
#include "graph/memory.hpp"
#include "graph/segments.hpp"
#include "graph/trace.hpp"
#include "ops/internal.hpp"
#include "program/engine.hpp"
#include "serrate/creation.hpp"
#include "serrate/math.hpp"
#include "serrate/views.hpp"

namespace serrate {

using namespace detail;

namespace {

Array differences(const Array& offsets) {
  return index(offsets, {Slice{.start = 1}}) - index(offsets, {Slice{.stop = -1}});
}

// Null if a length is negative or their sum overflows.
SegmentTablePtr table_from(const Array& lengths) {
  const Value source = contiguous(*value_of(converted(lengths, DType::int64)));
  Value offsets = spec({source.shape[0] + 1}, DType::int64, source.device);
  allocate(offsets);
  Engine& engine = engine_of(source.device);
  const LengthSummary summary =
      engine.make_offsets(source.memory(), source.shape[0], offsets.memory());
  engine.raise_faults();  // The lengths may come from an index that was out of range.
  if (summary.negative || summary.total == kLargest) return nullptr;
  return make_segment_table(offsets, summary.total, summary.max_length);
}

// The numbers on the host, for an error message. A uint64 beyond int64 is an error by itself.
std::vector<std::int64_t> numbers_of(std::string_view what, const Array& given) {
  std::vector<std::int64_t> numbers = given.to_vector<std::int64_t>();
  for (std::size_t i = 0; i < numbers.size() && given.dtype() == DType::uint64; ++i) {
    if (numbers[i] < 0) {
      fail<ValueError>("Segments: ", what, " must be below 2**63, but ", what, "[", i, "] is ",
                       static_cast<std::uint64_t>(numbers[i]), ".");
    }
  }
  return numbers;
}

[[noreturn]] void explain_bad_lengths(const Array& given) {
  const std::vector<std::int64_t> lengths = numbers_of("lengths", given);
  const auto bad = std::ranges::find_if(lengths, [](std::int64_t each) { return each < 0; });
  if (bad != lengths.end()) {
    fail<ValueError>("Segments: lengths must not be negative, but lengths[", bad - lengths.begin(),
                     "] is ", *bad, ".");
  }
  fail<ValueError>("Segments: the sum of the ", lengths.size(),
                   " lengths overflows 64 bits; the "
                   "longest is ",
                   std::ranges::max(lengths), ".");
}

[[noreturn]] void explain_bad_offsets(const Array& given) {
  const std::vector<std::int64_t> offsets = numbers_of("offsets", given);
  if (offsets[0] != 0) fail<ValueError>("Segments: offsets must start at 0, got ", offsets[0], ".");
  const auto fall = std::ranges::is_sorted_until(offsets);
  if (fall == offsets.end())
    fail<ValueError>("Segments: the total ", offsets.back(), " overflows.");
  fail<ValueError>("Segments: offsets must not fall, but offsets[", fall - offsets.begin(), "] is ",
                   *fall, " after ", *(fall - 1), ".");
}

// Checks that the lengths or offsets are a vector of integers, and returns its size.
std::int64_t checked_count(std::string_view what, const Value& given) {
  if (!is_integer(given.dtype)) {
    fail<TypeError>("Segments: ", what, " must be integers, got ", given.dtype, ".");
  }
  if (given.rank() != 1) {
    fail<ValueError>("Segments: ", what, " must have one axis, got shape ",
                     format_shape(given.shape), ".");
  }
  return given.shape[0];
}

template <bool IsOffsets>
Value checked_on_device(const Call& call, std::int64_t total) {
  const Array given(call.inputs[0]);
  const Array numbers = given.dtype() == DType::int32 ? given : converted(given, DType::int64);
  return segments_value(device_checked_segment_table(*value_of(numbers), IsOffsets, total));
}

constexpr Primitive kFromLengths{
    .name = "from_lengths",
    .role = Role::opaque,
    .infer =
        [](const Call& call) {
          const Value& lengths = call.input(0);
          return segments_value(
              unknown_segment_table(lengths.device, checked_count("lengths", lengths)));
        },
    .run =
        [](const Call& call, Value& result) {
          const Array lengths(call.inputs[0]);
          SegmentTablePtr table = table_from(lengths);
          if (!table) explain_bad_lengths(lengths);
          result = segments_value(std::move(table));
        },
    .data_dependent = true,
    .run_with_total = checked_on_device<false>,
};

constexpr Primitive kFromOffsets{
    .name = "from_offsets",
    .role = Role::opaque,
    .infer =
        [](const Call& call) {
          const std::int64_t size = checked_count("offsets", call.input(0));
          if (size == 0) fail<ValueError>("Segments: offsets must start at 0, but there are none.");
          return segments_value(
              unknown_segment_table(call.input(0).device, size == kUnknown ? kUnknown : size - 1));
        },
    .run =
        [](const Call& call, Value& result) {
          const Array offsets(call.inputs[0]);
          SegmentTablePtr table = table_from(differences(converted(offsets, DType::int64)));
          if (!table || index(offsets, {0}).item<bool>()) explain_bad_offsets(offsets);
          result = segments_value(std::move(table));
        },
    .data_dependent = true,
    .run_with_total = checked_on_device<true>,
};

// (segments, length).
constexpr Primitive kHasLongest{
    .name = "guard",
    .role = Role::view,
    .infer =
        [](const Call& call) {
          return verdict(longest_length(*call.input(0).segments) ==
                         static_cast<std::int64_t>(call.input(1).bits));
        },
    .shape_only = 0,
};

constexpr Primitive kOffsets{
    .name = "offsets",
    .role = Role::view,
    .infer = [](const Call& call) { return offsets_of(*call.input(0).segments); },
};

constexpr Primitive kLengths{
    .name = "lengths",
    .role = Role::opaque,
    .infer =
        [](const Call& call) {
          return spec({call.input(0).shape[0]}, DType::int64, call.input(0).device);
        },
    .run =
        [](const Call& call, Value& result) {
          result = *value_of(differences(Segments(call.inputs[0]).offsets()));
          result.access = Mutability::sealed;
        },
};

constexpr Primitive kCuSeqlens{
    .name = "cu_seqlens",
    .role = Role::composite,
    .infer =
        [](const Call& call) {
          const SegmentTable& table = *call.input(0).segments;
          if (table.total > std::numeric_limits<std::int32_t>::max()) {
            fail<OverflowError>("cu_seqlens: int32 offsets cannot reach ", table.total,
                                " rows. Split the batch.");
          }
          return spec_like(offsets_of(table), DType::int32);
        },
    .expand =
        [](const Call& call) { return astype(Segments(call.inputs[0]).offsets(), DType::int32); },
};

// (segments), DeviceAttrs.
constexpr Primitive kSegmentsTo{
    .name = "to",
    .role = Role::view,
    .infer =
        [](const Call& call) {
          const Device device = call.attrs.as<DeviceAttrs>().device();
          return segments_value(segment_table_on(call.input(0).segments.innermost(), device));
        },
};

}  // namespace

Segments Segments::from_lengths(const Tensor& lengths) {
  return Segments(apply(kFromLengths, {value_of(lengths)}));
}

Segments Segments::from_offsets(const Tensor& offsets) {
  return Segments(apply(kFromOffsets, {value_of(offsets)}));
}

// Numbers on the host are constants of a trace, so their sizes are known in it.
Segments Segments::from_lengths(const std::vector<std::int64_t>& lengths) {
  const Untraced untraced;
  return from_lengths(asarray(lengths));
}

Segments Segments::from_offsets(const std::vector<std::int64_t>& offsets) {
  const Untraced untraced;
  return from_offsets(asarray(offsets));
}

Device Segments::device() const { return value_of(*this)->device; }
std::int64_t Segments::size() const { return read_size(value_of(*this), 0); }
std::int64_t Segments::total() const { return read_size(value_of(*this), kTotal); }

std::int64_t Segments::max_length() const {
  const ValuePtr& self = value_of(*this);
  if (!self->segments->is_checked_on_device) return read_size(self, kMaxLength);
  const std::int64_t longest = longest_length(*self->segments);
  guard_verdict(kHasLongest, {self, scalar_value("max_length", longest, DType::int64)}, {});
  return longest;
}

Tensor Segments::offsets() const { return call(kOffsets, {value_of(*this)}); }
Tensor Segments::lengths() const { return call(kLengths, {value_of(*this)}); }
Tensor Segments::cu_seqlens() const { return call(kCuSeqlens, {value_of(*this)}); }

Segments Segments::to(Device target) const {
  if (target == device()) return *this;
  return Segments(
      apply(kSegmentsTo, {value_of(*this)}, DeviceAttrs{target.framework, target.index}));
}

bool Segments::operator==(const Segments& other) const {
  check_real("Segments ==", *value_of(*this));
  check_real("Segments ==", *value_of(other));
  const Untraced untraced;
  return same_lengths(value_of(*this)->segments.innermost(), value_of(other)->segments.innermost());
}

}  // namespace serrate
