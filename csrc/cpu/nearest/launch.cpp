// The nearest family. A task is a run of the batch's queries, and one part of the keys. Tiles of
// keys are packed and go past the queries, and each query offers a shortlist of a tile to its Best.
#include <algorithm>
#include <bit>
#include <limits>
#include <vector>

#include "cpu/families.hpp"
#include "cpu/nearest/kernels.hpp"
#include "cpu/runtime/isa.hpp"
#include "cpu/segment/segmentation.hpp"
#include "cpu/select/best.hpp"

namespace serrate::detail::cpu {
namespace {

// One thread's means to run tasks of up to `queries` queries.
template <class T, class Cost>
class Searcher {
 public:
  Searcher(const NearestLaunch& launch, const NearestKernels<T, Cost>& kernels,
           std::int64_t queries, Pool& pool)
      : launch_(launch),
        kernels_(kernels),
        tile_keys_(keys_in_tile(launch)),
        room_(Best<Cost>::room_for(std::min(launch.k, launch.part_length))),
        queries_(pool.allocate(padded(queries, kQueriesAtOnce) * launch.width * sizeof(T))),
        keys_(pool.allocate(tile_keys_ * launch.width * sizeof(T))),
        costs_(pool.allocate(tile_keys_ * kQueriesAtOnce * sizeof(Cost))),
        found_(pool.allocate((tile_keys_ + 1) * sizeof(std::uint64_t))),
        kept_(pool.allocate(queries * room_ * sizeof(Candidate<Cost>))) {}

  void run(Range rows, std::int64_t part) {
    const Segmentation& batch = launch_.queries;
    std::int64_t segment =
        first_segment(batch, [&](std::int64_t i) { return start_of(batch, i + 1) > rows.begin; });
    for (; rows.size() > 0; ++segment) {
      const std::int64_t end = std::min(rows.end, start_of(batch, segment + 1));
      if (end > rows.begin) search(segment, {rows.begin, end}, part);
      rows.begin = end;
    }
  }

 private:
  static std::int64_t padded(std::int64_t count, int step) { return divide_up(count, step) * step; }

  // A long tile gives a short shortlist, as long as it stays in the caches.
  static std::int64_t keys_in_tile(const NearestLaunch& launch) {
    constexpr std::int64_t kTileBytes = 128 << 10;
    constexpr std::int64_t kMostKeys = 2048;
    const std::int64_t fitting = kTileBytes / std::max<std::int64_t>(launch.width * sizeof(T), 1);
    return padded(std::clamp<std::int64_t>(std::min(fitting, launch.part_length), 1, kMostKeys),
                  kKeysAtOnce);
  }

  template <class Element>
  static Element* data(const BufferPtr& buffer) {
    return static_cast<Element*>(buffer->data);
  }

  // Copies rows of the batch as (groups, width, kGroup), with zeros after the last.
  template <int kGroup>
  void pack(T* to, const NearestOperand& from, std::int64_t segment, Range rows) const {
    const auto [row_stride, column_stride] = from.strides;
    const T* elements = reinterpret_cast<const T*>(from.memory.address());
    for (std::int64_t first = rows.begin; first < rows.end; first += kGroup) {
      const std::int64_t count = std::min<std::int64_t>(rows.end - first, kGroup);
      const std::int64_t start = segment * from.segment_stride + first * row_stride;
      if (count < kGroup) std::fill_n(to, launch_.width * kGroup, T{});
      for (std::int64_t column = 0; column < launch_.width; ++column, to += kGroup) {
        const T* source = elements + (start + column * column_stride);
        for (std::int64_t i = 0; i < count; ++i) to[i] = source[i * row_stride];
      }
    }
  }

  void search(std::int64_t segment, Range rows, std::int64_t part) {
    const std::int64_t start = start_of(launch_.keys, segment);
    const std::int64_t length = length_of(launch_.keys, segment);
    const std::int64_t end = std::min(length, (part + 1) * launch_.part_length);
    const std::int64_t k = std::min(launch_.k, launch_.part_length);
    best_.clear();
    for (std::int64_t i = 0; i < rows.size(); ++i) {
      best_.emplace_back(data<Candidate<Cost>>(kept_) + i * room_, k);
    }
    pack<kQueriesAtOnce>(data<T>(queries_), launch_.queries, segment, rows);
    for (std::int64_t first = part * launch_.part_length; first < end; first += tile_keys_) {
      const std::int64_t count = std::min(end - first, tile_keys_);
      pack<kKeysAtOnce>(data<T>(keys_), launch_.keys, segment,
                        {start + first, start + first + count});
      offer_tile(static_cast<std::uint32_t>(first), static_cast<int>(count));
    }
    for (std::int64_t i = 0; i < rows.size(); ++i) {
      write(best_[i], ((rows.begin + i) * launch_.parts + part) * launch_.k, length);
    }
  }

  void offer_tile(std::uint32_t first, int count) {
    const auto fill = launch_.is_dot ? kernels_.negated_dots : kernels_.distances;
    const auto stride = static_cast<int>(padded(count, kKeysAtOnce));
    auto* found = data<std::uint64_t>(found_);
    for (std::int64_t query = 0; query < std::ssize(best_); ++query) {
      if (query % kQueriesAtOnce == 0) {
        fill(data<Cost>(costs_), data<T>(queries_) + query * launch_.width, data<T>(keys_), stride,
             launch_.width);
      }
      Cost* costs = data<Cost>(costs_) + query % kQueriesAtOnce * stride;
      Best<Cost>& best = best_[query];
      const int size = kernels_.shortlist(found, costs, count, best.bound().key, launch_.k);
      for (int i = 0; i < size; ++i) {
        best.offer({first + static_cast<std::uint32_t>(found[i]), costs[found[i]]});
      }
    }
  }

  void write(Best<Cost>& best, std::int64_t offset, std::int64_t length) {
    T* values = reinterpret_cast<T*>(launch_.values.address()) + offset;
    auto* positions = reinterpret_cast<std::int64_t*>(launch_.positions.address()) + offset;
    std::int64_t written = 0;
    const auto append = [&, is_dot = launch_.is_dot](Candidate<Cost> item) {
      const T cost = std::bit_cast<T>(item.key < 0 ? item.key ^ Best<Cost>::kWorst : item.key);
      values[written] = is_dot ? 0 - cost : cost;
      positions[written++] = item.position;
    };
    if (launch_.k <= Best<Cost>::kLanes) {
      best.for_each_ranked([&](std::int64_t /*rank*/, Candidate<Cost> item) { append(item); });
    } else {
      const auto unordered = best.unordered();
      sorted_.assign(unordered.begin(), unordered.end());
      std::sort(sorted_.begin(), sorted_.end());  // NOLINT(modernize-use-ranges): it has only <.
      std::ranges::for_each(sorted_, append);
    }
    std::fill(values + written, values + launch_.k, static_cast<T>(launch_.missing));
    std::fill(positions + written, positions + launch_.k, -(length + 1));
  }

  const NearestLaunch& launch_;
  const NearestKernels<T, Cost>& kernels_;
  std::int64_t tile_keys_;
  std::int64_t room_;  // Of one query's Best.
  BufferPtr queries_;
  BufferPtr keys_;
  BufferPtr costs_;
  BufferPtr found_;
  BufferPtr kept_;
  std::vector<Best<Cost>> best_;
  std::vector<Candidate<Cost>> sorted_;
};

std::int64_t search_work(const NearestLaunch& launch) {
  constexpr double kQueryWork = 64;  // What selecting costs for each neighbour.
  constexpr double kEnough = 1e15;
  double work = static_cast<double>(launch.queries.total() * launch.k) * kQueryWork;
  for (std::int64_t i = 0; i < launch.queries.count; ++i) {
    work += static_cast<double>(length_of(launch.queries, i)) *
            static_cast<double>(length_of(launch.keys, i) * (launch.width + 1));
  }
  return static_cast<std::int64_t>(std::min(work, kEnough));
}

template <class T, class Cost>
void search_all(const NearestLaunch& launch, const NearestKernels<T, Cost>& kernels, Pool& pool) {
  // A task packs its keys anew, which this many queries repay.
  constexpr std::int64_t kFewestQueries = 16;
  constexpr std::int64_t kMostQueries = 256;
  const std::int64_t total = launch.queries.total();
  const std::int64_t wanted = task_count(search_work(launch));
  const std::int64_t each = std::min(
      total, std::clamp(divide_up(total * launch.parts, wanted), kFewestQueries, kMostQueries));
  const std::int64_t count = divide_up(total, each) * launch.parts;
  Tasks tasks(count);
  const auto work = [&] {
    auto task = tasks.take();
    if (!task) return;
    for (Searcher<T, Cost> searcher(launch, kernels, each, pool); task; task = tasks.take()) {
      const std::int64_t first = *task / launch.parts * each;
      searcher.run({first, std::min(first + each, total)}, *task % launch.parts);
    }
  };
  (wanted > 1 && count > 1) ? on_every_thread(work) : work();
}

}  // namespace

void run_nearest(const NearestLaunch& launch, Pool& pool) {
  if (launch.dtype == DType::float64) return search_all(launch, *kernels().nearest64, pool);
  search_all(launch, *kernels().nearest32, pool);
}

}  // namespace serrate::detail::cpu
