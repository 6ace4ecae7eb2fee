// The move family: packing and unpacking.
//
// Threads split the destination by bytes, whatever the lengths, and write it one window at a time.
// For a large destination, a window is assembled in L1 and then written with non-temporal stores,
// so its memory is never read, however short the segments are.
#include <algorithm>

#include "cpu/families.hpp"
#include "cpu/interpreter/frame.hpp"
#include "cpu/runtime/threads.hpp"

namespace serrate::detail::cpu {
namespace {

constexpr std::int64_t kWindowBytes = 8 << 10;

// Padded segments lie too far apart for the hardware prefetcher. They are prefetched into L2
// kSegmentsFar ahead, and from there into L1 kSegmentsNear ahead.
constexpr std::int64_t kSegmentsFar = 64;
constexpr std::int64_t kSegmentsNear = 16;
// The hardware prefetcher takes over about this far into a segment.
constexpr std::int64_t kLeadBytes = 2 << 10;

class Mover {
 public:
  explicit Mover(const MoveLaunch& launch)
      : launch_(launch),
        offsets_(static_cast<const std::int64_t*>(launch.segments.offsets->data)),
        flat_(launch.flat.address()),
        padded_(launch.padded.address()),
        row_bytes_(launch.width * launch.element_size),
        slot_bytes_(launch.padded_length * row_bytes_) {}

  std::byte* destination() const { return packs() ? padded_ : flat_; }
  std::int64_t destination_bytes() const {
    return packs() ? launch_.segments.count * slot_bytes_ : launch_.segments.total * row_bytes_;
  }

  // The segment that a byte of the destination belongs to.
  std::int64_t segment_at(std::int64_t byte) const {
    if (packs()) return byte / slot_bytes_;
    const std::int64_t* end = offsets_ + launch_.segments.count;
    return std::upper_bound(offsets_, end, byte / row_bytes_) - offsets_ - 1;
  }

  // Writes a window of the destination to `to`. `segment` is the first one in it, and the result is
  // the first one in the next.
  std::int64_t write(std::byte* to, Range window, std::int64_t segment) const {
    if (packs()) return pack(to, window, segment);
    return launch_.pad_left ? unpack<true>(to, window, segment)
                            : unpack<false>(to, window, segment);
  }

 private:
  bool packs() const { return launch_.direction == Direction::pack; }

  // The bytes that a segment's rows take in the padded array.
  Range in_padded(std::int64_t segment) const {
    const std::int64_t length = offsets_[segment + 1] - offsets_[segment];
    const std::int64_t bytes = std::min(length, launch_.padded_length) * row_bytes_;
    const std::int64_t begin = segment * slot_bytes_ + (launch_.pad_left ? slot_bytes_ - bytes : 0);
    return {begin, begin + bytes};
  }

  // Copies the part of `span`, a byte range of the destination, that lies in the window. `from` is
  // the source of the span's first byte.
  void copy_span(std::byte* to, Range window, Range span, const std::byte* from) const {
    const std::int64_t begin = std::clamp(span.begin, window.begin, window.end);
    const std::int64_t end = std::clamp(span.end, window.begin, window.end);
    if (begin == end) return;
    kernels_.copy(to + (begin - window.begin), from + (begin - span.begin), end - begin);
  }

  std::int64_t pack(std::byte* to, Range window, std::int64_t segment) const {
    const int size = launch_.element_size;
    kernels_.of_size[size].fill(to, launch_.fill, window.size() / size);
    for (;; ++segment) {
      copy_span(to, window, in_padded(segment), flat_ + offsets_[segment] * row_bytes_);
      if ((segment + 1) * slot_bytes_ >= window.end) return segment;
    }
  }

  static std::int64_t last_of(std::int64_t bytes) { return std::max<std::int64_t>(bytes - 1, 0); }

  // Prefetches a segment's first two cache lines, without branching on its length. GCC drops a call
  // that only prefetches, unless it is inlined.
  template <int kLevel>
  [[gnu::always_inline]] static void prefetch_start(const std::byte* from, std::int64_t bytes) {
    __builtin_prefetch(from, 0, kLevel);
    __builtin_prefetch(from + std::min(last_of(bytes), kLineBytes), 0, kLevel);
  }

  [[gnu::always_inline]] static void prefetch_lead(const std::byte* from, std::int64_t bytes) {
    prefetch_start<kIntoL2>(from, bytes);
    __builtin_prefetch(from + std::min(last_of(bytes), 2 * kLineBytes), 0, kIntoL2);
    for (std::int64_t at = 3 * kLineBytes; at < std::min(bytes, kLeadBytes); at += kLineBytes) {
      __builtin_prefetch(from + at, 0, kIntoL2);
    }
  }

  // The fewer instructions per segment, the more cache misses overlap in the reorder buffer.
  template <bool kPadsLeft>
  std::int64_t unpack(std::byte* to, Range window, std::int64_t segment) const {
    const auto rows_of = [this](std::int64_t each, std::int64_t bytes) {
      return padded_ + each * slot_bytes_ + (kPadsLeft ? slot_bytes_ - bytes : 0);
    };
    const auto bytes_of = [this](std::int64_t each) {
      return (offsets_[each + 1] - offsets_[each]) * row_bytes_;
    };
    const std::int64_t last = launch_.segments.count - 1;
    for (;; ++segment) {
      const std::int64_t far = std::min(segment + kSegmentsFar, last);
      const std::int64_t near = std::min(segment + kSegmentsNear, last);
      prefetch_lead(rows_of(far, bytes_of(far)), bytes_of(far));
      prefetch_start<kIntoL1>(rows_of(near, bytes_of(near)), bytes_of(near));

      const Range span = {offsets_[segment] * row_bytes_, offsets_[segment + 1] * row_bytes_};
      const std::byte* from = rows_of(segment, span.size());
      if (span.begin >= window.begin && span.end < window.end) [[likely]] {
        kernels_.copy_uneven(to + (span.begin - window.begin), from, span.size());
      } else {
        copy_span(to, window, span, from);
        if (span.end >= window.end) return segment;
      }
    }
  }

  const Kernels& kernels_ = kernels();
  const MoveLaunch& launch_;
  const std::int64_t* offsets_;
  std::byte* flat_;
  std::byte* padded_;
  std::int64_t row_bytes_;
  std::int64_t slot_bytes_;  // Of one padded segment.
};

}  // namespace

void run_move(const MoveLaunch& launch) {
  const Mover mover(launch);
  const std::int64_t bytes = mover.destination_bytes();
  const bool streams = bytes >= kStreamedBytes;
  const std::int64_t windows = divide_up(bytes, kWindowBytes);
  const std::int64_t parts = std::min(task_count(bytes / 2), windows);
  share_tasks(parts, [&](Tasks& tasks) {
    const Scratch staging(kWindowBytes);
    while (const auto task = tasks.take()) {
      const Range mine = part_of(windows, parts, *task);
      std::int64_t segment = mover.segment_at(mine.begin * kWindowBytes);
      for (std::int64_t i = mine.begin; i < mine.end; ++i) {
        const Range window = {i * kWindowBytes, std::min(bytes, (i + 1) * kWindowBytes)};
        std::byte* to = mover.destination() + window.begin;
        segment = mover.write(streams ? staging.data() : to, window, segment);
        if (streams) kernels().stream(to, staging.data(), window.size());
      }
    }
    if (streams) kernels().fence();
  });
}

}  // namespace serrate::detail::cpu
