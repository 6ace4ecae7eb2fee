// Copies, fills, broadcasts and transposes. They depend on the element size, and not on the dtype.
//
// The broadcasts store whole vectors and let them overrun: the next segment overwrites the excess,
// and the last one's lands in the scratch slot's padding. So a short segment costs three stores,
// with no mask and no branch on its length.
#include "cpu/kernels/dispatch.hpp"
#include "cpu/simd/transpose.hpp"

namespace serrate::detail::cpu::SERRATE_ISA {
namespace {

// Up to one vector.
SERRATE_INLINE void copy_short(void* to, const void* from, int64_t bytes) {
#if defined(__AVX512F__)
  const __mmask64 mask = _bzhi_u64(~0ULL, bytes);
  _mm512_mask_storeu_epi8(to, mask, _mm512_maskz_loadu_epi8(mask, from));
#else
  __builtin_memcpy(to, from, bytes);
#endif
}

// At least one vector.
[[gnu::noinline]] void copy_by_vectors(std::byte* to, const std::byte* from, int64_t bytes) {
  const auto move = [=](int64_t at) { store(as<uint8_t>(to + at), load(as<uint8_t>(from + at))); };
  move(0);
  const auto aligned = static_cast<int64_t>(-reinterpret_cast<uintptr_t>(to) % kVectorBytes);
#pragma GCC unroll 4
  for (int64_t at = aligned; at < bytes - kVectorBytes; at += kVectorBytes) move(at);
  move(bytes - kVectorBytes);
}

SERRATE_INLINE void copy(std::byte* to, const std::byte* from, int64_t bytes) {
  if (bytes <= kVectorBytes) return copy_short(to, from, bytes);
  // From this size memcpy takes `rep movsb`. On AMD's CPUs that is nine times slower if the target
  // lies just after the source within their pages, as NumPy's large arrays do beside ours.
  constexpr int64_t kStringBytes = 2048;
  const auto lead = (reinterpret_cast<uintptr_t>(to) - reinterpret_cast<uintptr_t>(from)) % 4096;
  if (bytes > kStringBytes && lead > 0 && lead < 32 && is_amd()) {
    return copy_by_vectors(to, from, bytes);
  }
  __builtin_memcpy(to, from, bytes);
}

#if defined(__AVX512F__)
// A masked load waits for both lines under it, whatever its mask. So `line` is aligned.
SERRATE_INLINE void copy_from_line(std::byte* to, const std::byte* line, __mmask64 mask) {
  _mm512_mask_storeu_epi8(to, mask, _mm512_maskz_loadu_epi8(mask, line));
}
#endif

// As `copy`, but it touches no line of the source that it doesn't need.
void copy_exact(std::byte* to, const std::byte* from, int64_t bytes) {
#if defined(__AVX512F__)
  const auto skipped = static_cast<int64_t>(reinterpret_cast<uintptr_t>(from) % kLineBytes);
  if (skipped + bytes <= kLineBytes) {
    return copy_from_line(to - skipped, from - skipped, _bzhi_u64(~0ULL, bytes) << skipped);
  }
#endif
  copy(to, from, bytes);
}

// The same, with no branch between one line and two. For one, the second mask is empty.
void copy_uneven(std::byte* to, const std::byte* from, int64_t bytes) {
#if defined(__AVX512F__)
  const auto skipped = static_cast<int64_t>(reinterpret_cast<uintptr_t>(from) % kLineBytes);
  if (skipped + bytes <= 2 * kLineBytes) {
    const int64_t rest = larger(skipped + bytes - kLineBytes, int64_t{0});
    const int64_t second = ((rest + kLineBytes - 1) & kLineBytes) - skipped;
    copy_from_line(to - skipped, from - skipped, _bzhi_u64(~0ULL << skipped, skipped + bytes));
    return copy_from_line(to + second, from + second, _bzhi_u64(~0ULL, rest));
  }
#endif
  copy(to, from, bytes);
}

void stream(std::byte* to, const std::byte* from, int64_t bytes) {
  const auto to_next_line = static_cast<int64_t>(-reinterpret_cast<uintptr_t>(to) % kLineBytes);
  const int64_t head = smaller(to_next_line, bytes);
  const int64_t tail = head + ((bytes - head) & -kLineBytes);
  if (head > 0) copy(to, from, head);
  for (int64_t at = head; at < tail; at += kVectorBytes) {
    stream_vector(to + at, load(as<uint64_t>(from + at)));
  }
  if (tail < bytes) copy(to + tail, from + tail, bytes - tail);
}

void fence() {
#if defined(__SSE2__)
  _mm_sfence();
#endif
}

template <class T>
SERRATE_INLINE void fill(std::byte* to, uint64_t element, int64_t count) {
  const Vec<T> v = splat(static_cast<T>(element));
  if (count < kLanes<T>) return copy_short(to, &v, count * sizeof(T));
  for (int64_t i = 0; i < count - kLanes<T>; i += kLanes<T>) store(as<T>(to) + i, v);
  store(as<T>(to) + count - kLanes<T>, v);
}

// Overruns. A store across two cache lines costs double, so all but the first are aligned.
// `max_count` is the same from call to call, so the branch on it is predictable.
template <class T>
SERRATE_INLINE void fill_roughly(T* to, Vec<T> v, int64_t count, int64_t max_count) {
  store(to, v);
  if (max_count <= kLanes<T>) return;
  const int64_t past_alignment = reinterpret_cast<uintptr_t>(to) % kVectorBytes / sizeof(T);
  T* at = to + (kLanes<T> - past_alignment);
  do {
    store(at, v);
    store(at + kLanes<T>, v);
    at += 2 * kLanes<T>;
  } while (at < to + count);
}

// Rows of up to one vector, as many at a time as may overrun.
template <class T>
void broadcast_narrow_rows(T* to, const T* from, SegmentRun run, int64_t width) {
  constexpr int64_t kRows = kOverrunBytes / kVectorBytes < 8 ? kOverrunBytes / kVectorBytes : 8;
  for (int64_t i = 0; i < run.count; ++i) {
    const Vec<T> row = load_partial(from + i * width, width);
    T* at = to;
    to += (run.offsets[i + 1] - run.offsets[i]) * width;
    do {
#pragma GCC unroll 8
      for (int64_t each = 0; each < kRows; ++each, at += width) store(at, row);
    } while (at < to);
  }
}

template <class T>
void broadcast_rows(std::byte* to_bytes, const std::byte* from_bytes, SegmentRun run,
                    int64_t width) {
  T* to = as<T>(to_bytes);
  const T* from = as<T>(from_bytes);
  if (width == 1) {
    for (int64_t i = 0; i < run.count; ++i) {
      const int64_t length = run.offsets[i + 1] - run.offsets[i];
      fill_roughly(to, splat(element_at(from + i)), length, run.max_length);
      to += length;
    }
    return;
  }
  if (width == 2 && sizeof(T) == 4) return broadcast_rows<uint64_t>(to_bytes, from_bytes, run, 1);
  if (width <= kLanes<T>) return broadcast_narrow_rows(to, from, run, width);
  const int64_t last = (width - 1) & -kLanes<T>;  // Where a row's last vector starts.
  for (int64_t i = 0; i < run.count; ++i, from += width) {
    const Vec<T> ending = load_partial(from + last, width - last);
    for (int64_t rows = run.offsets[i + 1] - run.offsets[i]; rows > 0; --rows, to += width) {
      for (int64_t at = 0; at < last; at += kLanes<T>) store(to + at, load(from + at));
      store(to + last, ending);
    }
  }
}

template <class T>
void broadcast_columns(std::byte* to, const std::byte* from, int64_t rows, int64_t width) {
  for (int64_t row = 0; row < rows; ++row) {
    fill_roughly(as<T>(to) + row * width, splat(element_at(as<T>(from) + row)), width, width);
  }
}

void positions(std::byte* to, SegmentRun run, int64_t first) {
  constexpr int64_t kVectorLanes = kLanes<int64_t>;
  for (int64_t i = 0; i < run.count; ++i) {
    int64_t* at = as<int64_t>(to) + (run.offsets[i] - run.offsets[0]);
    const int64_t* end = as<int64_t>(to) + (run.offsets[i + 1] - run.offsets[0]);
    Vec<int64_t> numbers = lane_indices<int64_t>() + first;
    do {
      store(at, numbers);
      store(at + kVectorLanes, numbers + kVectorLanes);
      numbers += 2 * kVectorLanes;
      at += 2 * kVectorLanes;
    } while (at < end);
  }
}

bool copy_indices(std::byte* to, const std::byte* from, int64_t count, int64_t size) {
  // One in range has no sign, and its difference from `size` has one.
  Vec<uint64_t> signs = ~Vec<uint64_t>{};
  const auto limit = static_cast<uint64_t>(size);
  map_array<kLanes<uint64_t>>(as<uint64_t>(from), as<uint64_t>(to), count, [&](auto indices) {
    signs &= ~indices & (indices - limit);
    return indices;
  });
  return all(bit_cast<Vec<int64_t>>(signs) < 0);
}

// A matrix in memory.
template <class T>
struct Grid {
  T* data;
  Strides strides;

  T* at(int64_t row, int64_t column) const {
    return data + row * strides.row + column * strides.column;
  }
  Grid from(int64_t row, int64_t column) const { return {at(row, column), strides}; }
  Grid upside_down(int64_t rows) const { return {at(rows - 1, 0), {-strides.row, strides.column}}; }
  Grid transposed() const { return {data, {strides.column, strides.row}}; }
};

template <class T>
void copy_elements(Grid<T> to, Grid<const T> from, int64_t rows, int64_t columns) {
  if (columns < 8 && rows > columns) {
    return copy_elements(to.transposed(), from.transposed(), columns, rows);
  }
  for (int64_t row = 0; row < rows; ++row) {
    for (int64_t column = 0; column < columns; ++column) {
      store(to.at(row, column), load<T, 1>(from.at(row, column)));
    }
  }
}

template <int kCount>
struct Reversed {
  static constexpr int of(int lane) { return kCount - 1 - lane; }
};

// From rows that run backwards in memory, and are at least a vector long, to contiguous ones.
template <class T>
void copy_reversed(Grid<T> to, Grid<const T> from, int64_t rows, int64_t columns) {
  constexpr std::make_integer_sequence<int, kLanes<T>> kAll;
  for (int64_t row = 0; row < rows; ++row) {
    for (int64_t column = 0; column < columns; column += kLanes<T>) {
      const int64_t first = smaller(column, columns - kLanes<T>);
      const Vec<T> v = load(from.at(row, 0) - first - (kLanes<T> - 1));
      store(to.at(row, 0) + first, shuffle<Reversed<kLanes<T>>>(v, v, kAll));
    }
  }
}

// Copies a square of one vector a side from contiguous columns to contiguous rows.
template <class T>
SERRATE_INLINE void transpose_square(Grid<T> to, Grid<const T> from) {
  Vec<T> square[kLanes<T>];
#pragma GCC unroll 16
  for (int i = 0; i < kLanes<T>; ++i) square[i] = load(from.at(0, i));
  transpose_lanes(square);
#pragma GCC unroll 16
  for (int i = 0; i < kLanes<T>; ++i) store(to.at(i, 0), square[i]);
}

template <class T>
void transpose(Grid<T> to, Grid<const T> from, int64_t rows, int64_t columns) {
  const int64_t whole_rows = rows & -kLanes<T>;
  const int64_t whole_columns = columns & -kLanes<T>;
  for (int64_t column = 0; column < whole_columns; column += kLanes<T>) {
    for (int64_t row = 0; row < whole_rows; row += kLanes<T>) {
      transpose_square(to.from(row, column), from.from(row, column));
    }
  }
  copy_elements(to.from(whole_rows, 0), from.from(whole_rows, 0), rows - whole_rows, whole_columns);
  copy_elements(to.from(0, whole_columns), from.from(0, whole_columns), rows,
                columns - whole_columns);
}

template <class T>
void strided(std::byte* to_bytes, Strides to_strides, const std::byte* from_bytes,
             Strides from_strides, int64_t rows, int64_t columns) {
  const Grid<T> to{as<T>(to_bytes), to_strides};
  const Grid<const T> from{as<T>(from_bytes), from_strides};
  const auto is_packed = [columns](Strides each) {
    return each.row == columns && (each.column == 1 || columns == 1);
  };
  if (is_packed(to_strides) && is_packed(from_strides) && rows * columns > kLanes<T>) {
    return copy_by_vectors(to_bytes, from_bytes, rows * columns * sizeof(T));
  }
  if (columns < 4) return copy_elements(to, from, rows, columns);
  if (to_strides.column == 1 && (from_strides.column == 1 || from_strides.column == 0)) {
    for (int64_t row = 0; row < rows; ++row) {
      auto* target = reinterpret_cast<std::byte*>(to.at(row, 0));
      if (from_strides.column == 0) {
        fill<T>(target, element_at(from.at(row, 0)), columns);
      } else {
        copy(target, reinterpret_cast<const std::byte*>(from.at(row, 0)), columns * sizeof(T));
      }
    }
    return;
  }
  if (to_strides.column == 1 && from_strides.column == -1 && columns >= kLanes<T>) {
    return copy_reversed(to, from, rows, columns);
  }
  if constexpr (sizeof(T) >= 4) {
    if (to_strides.column == 1 && from_strides.row == -1) {
      return transpose(to.upside_down(rows), from.upside_down(rows), rows, columns);
    }
    if (to_strides.column == 1 && from_strides.row == 1) return transpose(to, from, rows, columns);
    if (to_strides.row == 1 && from_strides.column == 1) {
      return transpose(to.transposed(), from.transposed(), columns, rows);
    }
  }
  copy_elements(to, from, rows, columns);
}

}  // namespace

void install_copies(Kernels& kernels) {
  kernels.of_size[1] = {fill<uint8_t>, strided<uint8_t>};
  kernels.of_size[2] = {fill<uint16_t>, strided<uint16_t>};
  kernels.of_size[4] = {fill<uint32_t>, strided<uint32_t>, broadcast_rows<uint32_t>,
                        broadcast_columns<uint32_t>};
  kernels.of_size[8] = {fill<uint64_t>, strided<uint64_t>, broadcast_rows<uint64_t>,
                        broadcast_columns<uint64_t>};
  kernels.positions = positions;
  kernels.copy_indices = copy_indices;
  kernels.copy = copy_exact;
  kernels.copy_uneven = copy_uneven;
  kernels.stream = stream;
  kernels.fence = fence;
}

}  // namespace serrate::detail::cpu::SERRATE_ISA
