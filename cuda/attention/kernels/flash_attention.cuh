// FlashAttention on tensor cores, for half types.
//
// A block is persistent: it takes one tile and head after another from its lists of the schedule.
// For each it loads its own rows once, and streams the rows that they see through two stages of
// shared memory, with `cp.async` filling one while the other is multiplied. Several blocks share a
// multiprocessor, so one's softmax runs beside another's GEMM.
//
// The tile suits the segment: a single warp takes 16 rows of a short one, and a warpgroup or two
// take 64 or 128 rows of any other. The three passes (see gpu/attention/kernels/attention_tiles.h)
// are this one loop around a Pass, which has:
//
//   load_own, load_stage   start to copy its own rows, and a stage of streamed ones
//   trips                  how often the streamed rows go by
//   step                   multiplies a stage, and calls `prefetch` once its first GEMMs have
//   started store                  writes its results

// Runs a pass on the tiles of the lists from kFirstList to kLastList. Short tiles take equally
// long, so blocks take them in turn. The others are taken through `cursor`, as blocks become free.
// It is null if there is a block for every tile.
template <class Pass, int kFirstList, int kLastList, int kSharedBytes>
INLINE void run_tiles(const AttentionShape& shape, const Tensors& tensors, i64* cursor) {
  using Gemm = typename Pass::Gemm;
  using Tile = typename Pass::Tile;
  constexpr bool kTakesTurns = kFirstList == kShortTiles;
  static_assert(sizeof(typename Pass::Shared) +
                    (Tile::kOwnsKeys ? 2 * Gemm::kColumns * sizeof(Statistics) : 0) + 16 ==
                kSharedBytes);
  auto& shared = *(typename Pass::Shared*)shared_memory;
  u32* const next_indices = (u32*)(shared_memory + kSharedBytes - 16);
  const auto work_for = [&](u32 index) {
    return work_at(&shape, tensors.schedule, kFirstList, kLastList,
                   Tile::kOwnsKeys ? shape.groups : shape.heads, index);
  };

  u32 index = blockIdx.x;
  int parity = 0;  // A slow warp may still be reading the index of the tile before.
  ROLLED for (TileWork work = work_for(index); work.head >= 0; parity ^= 1) {
    const Tile tile = {shape, tensors, work.task, work.head};
    Pass pass = {tile, shared};
    const int begin = tile.window.begin;
    const int trips = begin >= tile.window.end ? 0 : pass.trips();
    pass.load_own();
    if (trips > 0) pass.load_stage(0, begin, 0);
    if (!kTakesTurns && thread_index() == 0) {
      next_indices[parity] = gridDim.x + (cursor != nullptr ? (u32)fetch_add(cursor, 1) : index);
    }
    Gemm::await_copies();

    ROLLED for (int stage = 0, column = begin, trip = 0; trip < trips; stage ^= 1) {
      const bool wraps = column + Gemm::kColumns >= tile.window.end;
      const int next_column = wraps ? begin : column + Gemm::kColumns;
      const int next_trip = trip + (wraps ? 1 : 0);
      pass.step(stage, column, trip, [&] {
        if (next_trip < trips) pass.load_stage(stage ^ 1, next_column, next_trip);
      });
      Gemm::await_copies();
      column = next_column;
      trip = next_trip;
    }

    index = kTakesTurns ? index + gridDim.x : next_indices[parity];
    work = work_for(index);  // Its loads travel during the stores.
    pass.store();
  }
}

template <int kWarpCount, int kColumnCount, bool kWgmma>
struct TileConfig {
  static constexpr int kWarps = kWarpCount;
  static constexpr int kColumns = kColumnCount;
  static constexpr bool kUsesWgmma = kWgmma;
};

#define ATTENTION_KERNEL(name, pass, resident, first_list, last_list, shared_bytes, warps, ...) \
  extern "C" __global__ __launch_bounds__(warps* kWarp, resident) void name(                    \
      const __grid_constant__ AttentionShape shape, TENSOR_PARAMETERS, i64* cursors) {          \
    pass<TileConfig<warps, __VA_ARGS__>, first_list, last_list, shared_bytes>(shape, TENSORS,   \
                                                                              cursors);         \
  }
