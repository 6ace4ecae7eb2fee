// The move family's scatter.
//
// A thread lists a run of the rows to write, with no branch on an id, and then copies them in
// order. If ids may repeat, each row of the destination belongs to one thread, so the last counts.
#include <algorithm>
#include <bit>
#include <cstring>

#include "cpu/families.hpp"
#include "cpu/interpreter/indexed.hpp"
#include "cpu/runtime/isa.hpp"
#include "cpu/runtime/threads.hpp"
#include "serrate/device.hpp"

namespace serrate::detail::cpu {
namespace {

constexpr std::int64_t kListedRows = 1024;
constexpr std::int64_t kWritesAhead = 16;
constexpr std::int64_t kOwnedBytes = 4096;  // About as much of the destination has one owner.
constexpr std::int64_t kCachedBytes = 256 << 10;

struct ScatterOffsets {
  std::int64_t to = 0;
  std::int64_t from = 0;
};

// In elements, of an index that counts along the axes in row-major order.
ScatterOffsets offsets_along(std::span<const ScatterAxis> axes, std::int64_t index) {
  ScatterOffsets offsets;
  for (auto axis = std::ssize(axes) - 1; axis >= 0; --axis) {
    const std::int64_t rest = axis == 0 ? 0 : index / axes[axis].size;
    const std::int64_t position = index - rest * axes[axis].size;
    offsets.to += position * axes[axis].to_stride;
    offsets.from += position * axes[axis].from_stride;
    index = rest;
  }
  return offsets;
}

// A bit for each of 64 bytes, set if it is not 0.
std::uint64_t nonzero_bytes(const std::byte* bytes) {
  constexpr std::uint64_t kLowBits = 0x7f7f7f7f7f7f7f7f;
  constexpr std::uint64_t kToTopByte = 0x0002040810204081;
  std::uint64_t words[8];
  std::memcpy(words, bytes, sizeof words);
  std::uint64_t bits = 0;
  for (const std::uint64_t word : words) bits |= word;
  if (bits == 0) return 0;
  bits = 0;
  for (int i = 0; i < 8; ++i) {
    const std::uint64_t high_bits = (((words[i] & kLowBits) + kLowBits) | words[i]) & ~kLowBits;
    bits |= high_bits * kToTopByte >> 56 << 8 * i;
  }
  return bits;
}

// One task: some of the ids, for some indices of the outer axes.
class RowScatter {
 public:
  RowScatter(const ScatterLaunch& launch, Range outer) : launch_(launch), outer_(outer) {}

  // Writes the ids in the range whose bits under `owner_bits` are those of `owner`.
  void write_ids(Range range, std::int64_t owner_bits, std::int64_t owner) {
    const auto* ids = reinterpret_cast<const std::int64_t*>(launch_.ids.address());
    const std::int64_t tested = owner_bits | INT64_MIN;
    for (std::int64_t i = range.begin; i < range.end;) {
      std::int64_t count = 0;
      for (; i < range.end && count < kListedRows; ++i) {
        const std::int64_t id = ids[i];
        ids_[count] = id;
        rows_[count] = i;
        count += (id & tested) == owner ? 1 : 0;
      }
      write_listed(count);
    }
  }

  void write_masked(Range range) {
    const std::byte* mask = launch_.ids.address();
    std::ranges::fill(rows_, 0);
    for (std::int64_t i = range.begin; i < range.end;) {
      std::int64_t count = 0;
      for (; i + 64 <= range.end && count + 64 <= kListedRows; i += 64) {
        std::uint64_t bits = nonzero_bytes(mask + i);
        if (bits == UINT64_MAX && picks_elements_) {
          const std::int64_t stride = launch_.picked[0].to_stride;
          copy_run(launch_.to.address() + i * stride * launch_.element_size, source_, {64, stride});
          continue;
        }
        for (; bits != 0; bits &= bits - 1) ids_[count++] = i + std::countr_zero(bits);
      }
      for (; i < range.end && i + 64 > range.end && count < kListedRows; ++i) {
        if (mask[i] != std::byte{0}) ids_[count++] = i;
      }
      write_listed(count);
    }
  }

 private:
  void write_listed(std::int64_t count) {
    if (count == 0) return;
    const int size = launch_.element_size;
    std::int64_t to_stride = launch_.picked[0].to_stride;
    if (launch_.picked.size() > 1) {
      for (std::int64_t& id : std::span(ids_, count)) id = offsets_along(launch_.picked, id).to;
      to_stride = 1;
    }
    const std::span<const ScatterAxis> inner = launch_.inner;
    const ScatterAxis run = inner.empty() ? ScatterAxis{1, 1, 1} : inner.back();
    if (inner.size() <= 1 && run.to_stride == 1 && run.from_stride == 1) {
      return with_size(run.size * size, [&](auto bytes) {
        for_each_row(count, to_stride,
                     [=](std::byte* to, const std::byte* from) { std::memcpy(to, from, bytes); });
      });
    }
    const auto others = inner.first(inner.size() - 1);
    const std::int64_t runs = element_count(others);
    for_each_row(count, to_stride, [&](std::byte* to, const std::byte* from) {
      for (std::int64_t i = 0; i < runs; ++i) {
        const ScatterOffsets offsets = offsets_along(others, i);
        copy_run(to + offsets.to * size, from + offsets.from * size, run);
      }
    });
  }

  template <class Copy>
  void for_each_row(std::int64_t count, std::int64_t to_stride, Copy copy) const {
    const int size = launch_.element_size;
    const std::int64_t to_pitch = to_stride * size;
    const std::int64_t from_pitch = launch_.from_stride * size;
    for (std::int64_t outer = outer_.begin; outer < outer_.end; ++outer) {
      const ScatterOffsets offsets = offsets_along(launch_.outer, outer);
      std::byte* to = launch_.to.address() + offsets.to * size;
      const std::byte* from = source_ + offsets.from * size;
      std::int64_t i = 0;
      for (; i + kWritesAhead < count; ++i) {
        __builtin_prefetch(to + ids_[i + kWritesAhead] * to_pitch, 1);
        copy(to + ids_[i] * to_pitch, from + rows_[i] * from_pitch);
      }
      for (; i < count; ++i) copy(to + ids_[i] * to_pitch, from + rows_[i] * from_pitch);
    }
  }

  void copy_run(std::byte* to, const std::byte* from, const ScatterAxis& run) const {
    constexpr std::int64_t kShortRun = 8;  // Cheaper in a loop than through a kernel.
    const int size = launch_.element_size;
    if (run.to_stride == 1 && run.from_stride == 1) return kernels_.copy(to, from, run.size * size);
    with_size(size, [&, run](auto bytes) {
      if (run.to_stride == 1 && run.from_stride == 0 && run.size > kShortRun) {
        std::uint64_t element = 0;
        std::memcpy(&element, from, bytes);
        return kernels_.of_size[size].fill(to, element, run.size);
      }
      for (std::int64_t i = 0; i < run.size; ++i) {
        std::memcpy(to + i * run.to_stride * size, from + i * run.from_stride * size, bytes);
      }
    });
  }

  const Kernels& kernels_ = kernels();
  const ScatterLaunch& launch_;
  Range outer_;
  const std::byte* source_ = launch_.from.buffer != nullptr
                                 ? launch_.from.address()
                                 : reinterpret_cast<const std::byte*>(&launch_.fill);
  const bool picks_elements_ =
      launch_.picked.size() == 1 && launch_.outer.empty() && launch_.inner.empty();
  std::int64_t ids_[kListedRows];
  std::int64_t rows_[kListedRows];  // Of the source.
};

}  // namespace

void run_scatter(const ScatterLaunch& launch) {
  const std::int64_t outer = element_count(launch.outer);
  const std::int64_t run_bytes = element_count(launch.inner) * launch.element_size;
  const std::int64_t id_work = launch.kind == ScatterIds::mask ? 0 : 8;
  const std::int64_t parts = task_count(launch.count * outer * (id_work + divide_up(run_bytes, 4)));
  const std::int64_t outer_parts = std::min(outer, parts);
  std::int64_t id_parts = parts / outer_parts;
  if (launch.kind == ScatterIds::repeating && id_parts > 1) {
    // Each part reads all the ids, which pays only if the writes would miss the cache.
    id_parts =
        std::min(id_parts, divide_up(element_count(launch.picked) * run_bytes, kCachedBytes));
    id_parts = static_cast<std::int64_t>(
        std::bit_floor<std::uint64_t>(std::min<std::int64_t>(id_parts, get_num_threads())));
  }
  const int owner_shift = std::bit_width<std::uint64_t>(kOwnedBytes / 2 / run_bytes);
  share_tasks(outer_parts * id_parts, [&](Tasks& tasks) {
    while (const auto task = tasks.take()) {
      RowScatter scatter(launch, part_of(outer, outer_parts, *task / id_parts));
      const std::int64_t part = *task % id_parts;
      if (launch.kind == ScatterIds::repeating) {
        scatter.write_ids({0, launch.count}, (id_parts - 1) << owner_shift, part << owner_shift);
      } else if (launch.kind == ScatterIds::distinct) {
        scatter.write_ids(part_of(launch.count, id_parts, part), 0, 0);
      } else {
        scatter.write_masked(part_of(launch.count, id_parts, part));
      }
    }
  });
}

}  // namespace serrate::detail::cpu
