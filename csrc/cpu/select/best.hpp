// Keeps the best k of a stream of keys: the lowest, and of equal ones the earliest.
//
// A key that beats the bound joins a buffer. When that is full it is cut back to the best k, whose
// last becomes the bound. So a key costs constant time on average, and nearly all fail one
// comparison, which is made for many at once.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <concepts>
#include <cstdint>
#include <limits>
#include <span>

namespace serrate::detail::cpu {

// Keys are signed, since every instruction set can compare vectors of those.
template <std::signed_integral Key>
struct Candidate {
  std::uint32_t position;
  Key key;

  // Without branches, which would be mispredicted.
  bool operator<(const Candidate& other) const {
    if constexpr (sizeof(Key) == 4 && std::endian::native == std::endian::little) {
      return std::bit_cast<std::int64_t>(*this) < std::bit_cast<std::int64_t>(other);
    } else if constexpr (sizeof(Key) <= 4) {
      return (std::int64_t{key} << 32 | position) <
             (std::int64_t{other.key} << 32 | other.position);
    } else {
      return (key < other.key) | ((key == other.key) & (position < other.position));
    }
  }
};

template <std::signed_integral Key>
class Best {
 public:
  using Item = Candidate<Key>;
  static constexpr Key kWorst = std::numeric_limits<Key>::max();
  static constexpr int kLanes = 32;  // The keys that are tested at once.
  static constexpr int kMaxOffered = kLanes * kLanes;

  // How many items a buffer must hold.
  static std::int64_t room_for(std::int64_t k) { return 2 * k + 2 * kLanes; }

  Best(Item* buffer, std::int64_t k) : items_(buffer), k_(k) {}

  // Offers up to kMaxOffered keys at consecutive positions. Such runs may come in any order. The
  // keys must be padded with kWorst to a multiple of kLanes.
  void offer(const Key* keys, int count, std::uint32_t first) {
    Lanes lowest;  // NOLINT(*-member-init)
    lowest.fill(kWorst);
    for (int done = 0; done < count; done += kLanes) {
#pragma omp simd
      for (int lane = 0; lane < kLanes; ++lane) {
        const Key key = keys[done + lane];
        lowest[lane] = key < lowest[lane] ? key : lowest[lane];
      }
    }
    int hopeful = count_up_to(lowest, bound_.key);
    if (first > bound_.position) {  // Then ties lose.
      hopeful = bound_.key == kBest ? 0 : count_up_to(lowest, static_cast<Key>(bound_.key - 1));
    }
    if (hopeful == 0) return;
    // The lanes' lowest are different elements, so none of the best k is above the kth of them.
    Item limit = bound_;
    if (hopeful > k_) limit = std::min(limit, {kNoPosition, kth_lowest(lowest)});

    std::uint32_t lanes = 0;
    for (int lane = 0; lane < kLanes; ++lane) {
      lanes |= (lowest[lane] <= limit.key ? 1U : 0U) << lane;
    }
    for (; lanes != 0; lanes &= lanes - 1) {
      Item* next = items_ + size_;
      // Every lane takes as many trips, so that the loop's end is predicted.
      for (int done = 0, i = std::countr_zero(lanes); done < count; done += kLanes, i += kLanes) {
        const Item item = {first + i, keys[i]};
        *next = item;
        next += static_cast<int>(item < limit) & static_cast<int>(i < count);
      }
      size_ = next - items_;
      if (cut_if_full()) limit = std::min(limit, bound_);
    }
  }

  void offer(Item item) {
    if (!(item < bound_)) return;
    items_[size_++] = item;
    cut_if_full();
  }

  // Only an item that is better than this can still be among the best k.
  Item bound() const { return bound_; }

  // The best k, or all if there are fewer, in no order.
  std::span<const Item> unordered() {
    if (size_ > k_) cut();
    return {items_, static_cast<std::size_t>(size_)};
  }

  // Calls `visit(rank, item)` for each of them, best first. It counts ranks, and k must be at most
  // kLanes.
  void for_each_ranked(auto visit) {
    if (size_ > kLanes) cut();
    std::array<Item, kLanes> ranked;  // NOLINT(*-member-init)
    for (std::int64_t i = 0; i < size_; ++i) {
      std::int64_t rank = 0;
      for (std::int64_t j = 0; j < size_; ++j) rank += items_[j] < items_[i] ? 1 : 0;
      ranked[rank] = items_[i];
    }
    for (std::int64_t rank = 0; rank < std::min(k_, size_); ++rank) visit(rank, ranked[rank]);
  }

 private:
  using Lanes = std::array<Key, kLanes>;
  static constexpr Key kBest = std::numeric_limits<Key>::min();
  static constexpr std::uint32_t kNoPosition = std::numeric_limits<std::uint32_t>::max();

  static int count_up_to(const Lanes& lanes, Key limit) {
    Key above = 0;
#pragma omp simd reduction(+ : above)
    for (int lane = 0; lane < kLanes; ++lane) above += lanes[lane] > limit ? 1 : 0;
    return kLanes - above;
  }

  Key kth_lowest(const Lanes& keys) const {
    const auto k = static_cast<Key>(k_);
    Key kth = kBest;
#pragma omp simd reduction(max : kth)
    for (int lane = 0; lane < kLanes; ++lane) {
      const Key key = keys[lane];
      Key lower = 0;
#pragma GCC unroll 32
      for (int other = 0; other < kLanes; ++other) lower += keys[other] < key ? 1 : 0;
      const Key among = lower < k ? key : kBest;
      kth = among > kth ? among : kth;
    }
    return kth;
  }

  bool cut_if_full() {
    if (size_ + kLanes <= room_for(k_)) return false;
    cut();
    return true;
  }

  void cut() {
    std::nth_element(items_, items_ + k_ - 1, items_ + size_);
    size_ = k_;
    bound_ = items_[k_ - 1];
  }

  Item* items_;
  std::int64_t k_;
  std::int64_t size_ = 0;
  Item bound_ = {kNoPosition, kWorst};
};

}  // namespace serrate::detail::cpu
