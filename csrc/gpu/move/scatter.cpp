// Launches a scatter (see kernels/scatter.h).
#include <algorithm>
#include <bit>
#include <ranges>

#include "core/message.hpp"
#include "gpu/move/launch.hpp"
#include "gpu/move/source.hpp"
#include "gpu/move/units.hpp"

namespace serrate::detail::gpu {
namespace {

constexpr i64 kMostClaims = i64{1} << 30;  // They are numbered in 32 bits.
// Up to these, comparing each id with the later ones costs less than two more launches.
constexpr i64 kMostComparedIds = 128;
constexpr i64 kMostComparisons = i64{1} << 24;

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

// Sets the shape's test, and returns the claims that it needs, if any.
BufferPtr choose_test(Runtime& runtime, const Module& module, const ScatterLaunch& scatter,
                      ScatterShape& shape) {
  shape.test = scatter.kind == ScatterIds::mask ? kIfMasked : kIfNamed;
  // With one row for all, it does not matter which id comes last.
  if (scatter.kind != ScatterIds::repeating || scatter.from_stride == 0) return nullptr;
  if (scatter.count <= kMostComparedIds && scatter.count * shape.units <= kMostComparisons) {
    shape.test = kIfNoneLater;
    return nullptr;
  }
  shape.slot_bits = std::bit_width(static_cast<u64>(2 * scatter.count - 1));
  const i64 rows = element_count(scatter.picked);
  const i64 hash_slots = i64{1} << shape.slot_bits;
  shape.test = rows <= 2 * hash_slots ? kIfClaimed : kIfClaimedByHash;
  const std::size_t bytes = (shape.test == kIfClaimed ? rows : hash_slots) * sizeof(std::uint32_t);
  BufferPtr claims = runtime.allocate(bytes);
  runtime.zero({claims.get()}, bytes);
  runtime.launch(module, kClaim, divide_up(scatter.count, module.target.threads),
                 {by_value(shape), reads(scatter.ids), writes(claims)});
  return claims;
}

void launch_scatter(Runtime& runtime, const ScatterLaunch& scatter) {
  const int unit = scatter_unit(scatter);
  const ModulePtr module =
      runtime.module_for(nullptr, message("scatter", unit),
                         [&](const Target& target) { return scatter_source(unit, target); });
  ScatterShape shape = {.count = scatter.count,
                        .fills = scatter.from.buffer == nullptr ? 1 : 0,
                        .fill = repeat_to_word(scatter.fill, scatter.element_size)};
  const BufferPtr more_axes = set_axes(runtime, scatter, unit, shape);
  if (scatter.kind == ScatterIds::mask && shape.rank == 1 && shape.picked == 1) {
    return runtime.launch(
        *module, kFillMasked, divide_up(shape.units, i64{module->target.threads} * kMaskedRounds),
        {by_value(shape), reads(scatter.ids), reads(scatter.from), writes(scatter.to)});
  }
  const BufferPtr claims = choose_test(runtime, *module, scatter, shape);
  runtime.launch(*module, kScatter,
                 divide_up(shape.units, i64{module->target.threads} * kScatterRounds),
                 {by_value(shape), reads(more_axes), reads(scatter.ids), reads(claims),
                  reads(scatter.from), writes(scatter.to)});
}

}  // namespace

void run(Runtime& runtime, const ScatterLaunch& scatter) {
  if (scatter.kind != ScatterIds::repeating) return launch_scatter(runtime, scatter);
  ScatterLaunch part = scatter;
  for (i64 done = 0; done < scatter.count; done += kMostClaims) {
    part.count = std::min(scatter.count - done, kMostClaims);
    launch_scatter(runtime, part);
    part.ids.offset += part.count * static_cast<i64>(sizeof(i64));
    part.from.offset += part.count * scatter.from_stride * scatter.element_size;
  }
}

}  // namespace serrate::detail::gpu
