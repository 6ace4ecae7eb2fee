// Launches a scatter (see kernels/review_ids.h and kernels/scatter.h).
#include <algorithm>
#include <bit>
#include <ranges>

#include "core/message.hpp"
#include "gpu/move/launch.hpp"
#include "gpu/move/source.hpp"
#include "gpu/move/units.hpp"
#include "program/fault.hpp"

namespace serrate::detail::gpu {
namespace {

constexpr i64 kMostClaims = i64{1} << 30;  // They are numbered in 32 bits.
// Up to this, comparing each id with the later ones costs less than clearing a table.
constexpr i64 kMostComparedIds = 128;

// Wider than an element if rows end in runs that are contiguous and aligned on both sides.
int scatter_unit(const ScatterLaunch& scatter) {
  const int size = scatter.element_size;
  const bool fills = scatter.from.buffer == nullptr;
  if (scatter.inner.empty()) return size;
  const ScatterAxis& run = scatter.inner.back();
  if (run.to_stride != 1 || (!fills && run.from_stride != 1)) return size;
  i64 elements = run.size | scatter.from_stride;
  for (const ScatterAxes* axes : {&scatter.picked, &scatter.outer, &scatter.inner}) {
    for (const ScatterAxis& axis : *axes) {
      if (&axis != &run) elements |= axis.to_stride | axis.from_stride;
    }
  }
  int unit = unit_of(elements * size);
  while (unit > size &&
         !(is_aligned(scatter.to, unit) && (fills || is_aligned(scatter.from, unit)))) {
    unit /= 2;
  }
  return unit;
}

// Sets the shape's axes and `units`. Returns a buffer with any axes that it has no room for.
BufferPtr set_axes(Runtime& runtime, const ScatterLaunch& scatter, int unit, ScatterShape& shape) {
  const i64 per_unit = unit / scatter.element_size;
  SmallVector<ScatterStrides, kScatterAxes> axes;
  const auto append = [&](std::span<const ScatterAxis> more) {
    for (const ScatterAxis& axis : std::views::reverse(more)) {
      const bool is_run = axes.empty() && per_unit > 1;
      axes.push_back(is_run ? ScatterStrides{divisor(axis.size / per_unit), 1, axis.from_stride}
                            : ScatterStrides{divisor(axis.size), axis.to_stride / per_unit,
                                             axis.from_stride / per_unit});
    }
  };
  append(scatter.inner);
  shape.id_axis = std::ssize(axes);
  append(std::array{ScatterAxis{scatter.count, 0, scatter.from_stride}});
  append(scatter.outer);
  shape.rank = std::ssize(axes);
  append(scatter.picked);
  shape.picked = std::ssize(scatter.picked);
  shape.units =
      scatter.count * element_count(scatter.outer) * (element_count(scatter.inner) / per_unit);

  std::copy_n(axes.begin(), std::min<std::size_t>(axes.size(), kScatterAxes), shape.axes);
  if (axes.size() <= kScatterAxes) return nullptr;
  const std::size_t bytes = (axes.size() - kScatterAxes) * sizeof(ScatterStrides);
  BufferPtr more = runtime.allocate(bytes);
  runtime.write({more.get()}, &axes[kScatterAxes], bytes);
  return more;
}

ModulePtr scatter_module(Runtime& runtime, int unit) {
  return runtime.module_for(nullptr, message("scatter", unit),
                            [&](const Target& target) { return scatter_source(unit, target); });
}

bool may_repeat(const ScatterLaunch& scatter) {
  return scatter.kind == ScatterIds::repeating || scatter.kind == ScatterIds::unchecked;
}

// A write to part of a sector first reads it. Memory is idle while ids are reviewed, so those reads
// can start then, if the cache has room for them all.
bool should_prefetch(const Runtime& runtime, const ScatterLaunch& scatter) {
  constexpr i64 kSectorBytes = 32;
  constexpr i64 kCacheBytes = 256 << 10;  // For each multiprocessor.
  return scatter.picked.size() == 1 && scatter.outer.empty() &&
         element_count(scatter.inner) * scatter.element_size < kSectorBytes &&
         scatter.count * kSectorBytes <= kCacheBytes * runtime.multiprocessors();
}

// Checks a user's ids. With `finds_repeats`, returns a buffer that starts with a byte for each id,
// which is set if a later one repeats it.
BufferPtr review_ids(Runtime& runtime, const Module& module, const ScatterLaunch& scatter,
                     bool finds_repeats) {
  const bool checks = scatter.kind == ScatterIds::unchecked;
  if (!checks && !finds_repeats) return nullptr;
  ReviewShape shape = {.count = scatter.count,
                       .rows = element_count(scatter.picked),
                       .checks = checks ? 1 : 0,
                       .indexer = static_cast<i64>(Indexer::index),
                       .search = kNoSearch,
                       .row_pitch = scatter.picked[0].to_stride * scatter.element_size};
  BufferPtr outdated;
  Memory claims;
  if (finds_repeats && scatter.count <= kMostComparedIds) {
    shape.search = kByComparison;
    outdated = runtime.allocate(scatter.count);
  } else if (finds_repeats) {
    shape.number_bits = std::bit_width(static_cast<u64>(scatter.count));
    shape.slot_bits = std::bit_width(static_cast<u64>(2 * scatter.count - 1));
    const i64 hash_slots = i64{1} << shape.slot_bits;
    shape.search = shape.rows <= 2 * hash_slots ? kByClaims : kByHashing;
    const i64 start = divide_up(scatter.count, kLineBytes) * kLineBytes;
    const i64 slots = shape.search == kByClaims ? shape.rows : hash_slots;
    const std::size_t bytes = start + slots * sizeof(std::uint32_t);
    outdated = runtime.allocate(bytes);
    runtime.zero({outdated.get()}, bytes);
    claims = {outdated.get(), start};
  }
  // Ids that are not hashed lie close together, and would prefetch the same sectors over again.
  const bool prefetches = shape.search == kByHashing && should_prefetch(runtime, scatter);
  runtime.launch(module, kReviewIds, divide_up(scatter.count, module.target.threads),
                 {by_value(shape), reads(scatter.ids), writes(claims), writes(outdated),
                  checks ? runtime.faults().argument() : Argument{},
                  reads(prefetches ? scatter.to : Memory{})});
  return outdated;
}

void launch_scatter(Runtime& runtime, const ScatterLaunch& scatter) {
  const int unit = scatter_unit(scatter);
  const ModulePtr module = scatter_module(runtime, unit);
  const i64 threads = module->target.threads;
  ScatterShape shape = {.rows = element_count(scatter.picked),
                        .wraps = scatter.kind == ScatterIds::unchecked ? 1 : 0,
                        .is_mask = scatter.kind == ScatterIds::mask ? 1 : 0,
                        .fills = scatter.from.buffer == nullptr ? 1 : 0,
                        .fill = repeat_to_word(scatter.fill, scatter.element_size)};
  const BufferPtr more_axes = set_axes(runtime, scatter, unit, shape);
  if (scatter.kind == ScatterIds::mask && shape.rank == 1 && shape.picked == 1) {
    if (scatter.raises_faults) runtime.faults().raise();
    return runtime.launch(
        *module, kFillMasked, divide_up(shape.units, threads * kMaskedRounds),
        {by_value(shape), reads(scatter.ids), reads(scatter.from), writes(scatter.to)});
  }
  // With one row for all, it does not matter which id comes last.
  const BufferPtr outdated =
      review_ids(runtime, *module, scatter, may_repeat(scatter) && scatter.from_stride != 0);
  const auto launch = [&](Argument record, Argument report) {
    runtime.launch(*module, kScatter, divide_up(shape.units, threads * kScatterRounds),
                   {by_value(shape), reads(more_axes), reads(scatter.ids), reads(outdated), record,
                    report, reads(scatter.from), writes(scatter.to)});
  };
  scatter.raises_faults ? runtime.faults().launch_and_raise(launch) : launch({}, {});
}

}  // namespace

void run(Runtime& runtime, const ScatterLaunch& scatter) {
  if (!may_repeat(scatter) || scatter.count <= kMostClaims) return launch_scatter(runtime, scatter);
  // A bad id in any part must stop the first.
  review_ids(runtime, *scatter_module(runtime, scatter_unit(scatter)), scatter, false);
  ScatterLaunch part = scatter;
  for (i64 done = 0; done < scatter.count; done += kMostClaims) {
    part.count = std::min(scatter.count - done, kMostClaims);
    launch_scatter(runtime, part);
    part.ids.offset += part.count * static_cast<i64>(sizeof(i64));
    part.from.offset += part.count * scatter.from_stride * scatter.element_size;
  }
}

}  // namespace serrate::detail::gpu
