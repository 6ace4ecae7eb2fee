// Selection by a mask: finds the indices at which it is true, and gathers those rows.
#include <numeric>
#include <vector>

#include "graph/memory.hpp"
#include "ops/index_math.hpp"
#include "ops/indexing/selection.hpp"
#include "ops/nesting.hpp"
#include "serrate/math.hpp"

namespace serrate {

using namespace detail;

namespace {

// Counts the true elements of a mask, and can then list them.
class CountedMask {
 public:
  explicit CountedMask(const Value& mask)
      : mask_(contiguous(mask)), engine_(engine_of(mask.device)) {
    launch_ = {.mask = mask_.memory(), .size = element_count(mask_)};
    if (launch_.size == 0) return;
    counts_ = engine_.allocate(launch_.parts() * sizeof(std::int64_t));
    launch_.counts = {counts_.get()};
    engine_.run(launch_);
  }

  // It waits for the device.
  std::int64_t total() const {
    std::vector<std::int64_t> counts(launch_.size == 0 ? 0 : launch_.parts());
    if (!counts.empty()) {
      engine_.read(counts.data(), launch_.counts, counts.size() * sizeof(std::int64_t));
    }
    engine_.raise_faults();  // The mask may come from an index that was out of range.
    return std::accumulate(counts.begin(), counts.end(), std::int64_t{0});
  }

  void list(Value& indices) {
    allocate(indices);
    launch_.indices = indices.memory();
    launch_.total = element_count(indices);
    if (launch_.total > 0) engine_.run(launch_);
  }

 private:
  Value mask_;
  Engine& engine_;
  BufferPtr counts_;
  MaskLaunch launch_;
};

// (mask).
constexpr Primitive kTrueIndices{
    .name = "nonzero",
    .role = Role::opaque,
    .infer = [](const Call& call) { return spec({kUnknown}, DType::int64, call.input(0).device); },
    .run =
        [](const Call& call, Value& result) {
          CountedMask mask(call.input(0));
          result = spec({mask.total()}, DType::int64, result.device);
          mask.list(result);
        },
    .data_dependent = true,
    .stops_gradient = true,
};

// (a ragged mask, the segments of its true elements): their rows in the whole batch.
constexpr Primitive kTrueRows{
    .name = "nonzero",
    .role = Role::opaque,
    .infer =
        [](const Call& call) {
          const Value& segments = call.input(1);
          return spec(segments.shape, DType::int64, segments.device, segments.segments);
        },
    .run = [](const Call& call, Value& result) { CountedMask(call.input(0)).list(result); },
    .stops_gradient = true,
};

}  // namespace

Tensor detail::true_indices(const Tensor& mask) { return call(kTrueIndices, {value_of(mask)}); }

Array detail::true_rows(const Array& mask) {
  if (!mask.is_ragged()) return true_indices(mask);
  const Segments segments = Segments::from_lengths(sum(mask, {.axis = 1}));
  return call(kTrueRows, {value_of(mask), value_of(segments)});
}

Array detail::masked_rows(const Array& x, const Array& mask) {
  if (!mask.is_ragged()) return gather(x, true_indices(mask), mask.ndim(), Coverage::distinct);
  const OuterAxes outer("index", mask);
  return outer.restore(
      gather_entries(outer.strip(x), true_rows(outer.strip(mask)), Coverage::distinct));
}

}  // namespace serrate
