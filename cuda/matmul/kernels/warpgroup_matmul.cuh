// A warp-specialized, persistent GEMM of half types on Hopper's `wgmma`, for operands that TMA can
// read.
//
// A block fills a multiprocessor, and takes every gridDim.x-th tile. Its warpgroups have
// different work, and meet only at a ring of stages in shared memory:
//
// - The producer, a single thread, walks the tiles. It waits until a stage is `empty`, and has
//   TMA fill it with a panel of each operand. With a tile's first panels goes a TileInfo that
//   describes the tile. It runs ahead, so the next tile loads while this one is written.
// - A consumer waits until a stage is `full`, starts its products, and gives back the stage before,
//   whose products have then finished.
//
// Consumers either cooperate, each on one band of 64 rows of every tile, or play ping-pong: they
// take whole tiles in turn, so that the tensor cores work for one while the other runs its
// epilogue. Cooperating allows a larger tile, and so suits deep products.
//
// TMA gives zeros beyond an operand's edges, but knows nothing of segments. Where they
// cut the rows, the next segment's reach only sums that are never written. Where they cut the
// depth, the consumers clear the next segment's part of the last panels.

constexpr int kWarpgroupThreads = 128;

// What consumers need to know of a GemmTile.
struct TileInfo {
  i64 out;
  int row;  // Among all the rows of the result.
  int column;
  int rows;  // Or 0, after the last tile.
  int columns;
  int depth;
  int outer;
  int inner;
  u32 index;  // From which an epilogue works out the rest.
};

// A depth of 0 still takes a panel, which carries the TileInfo and is cleared to give sums of zero.
INLINE int panels_in(int depth) { return max((depth + kBoxSide - 1) / kBoxSide, 1); }

// A stage of the ring, and the parity of the laps so far.
template <int kStages>
struct Cursor {
  int stage = 0;
  u32 lap = 0;

  METHOD void advance() {
    if (++stage == kStages) {
      stage = 0;
      lap ^= 1;
    }
  }
};

template <bool kKMajor, int kBoxes>
INLINE void load_panel(Box (&boxes)[kBoxes], const TensorMap& map, const MatrixStrides& strides,
                       const GemmTile& tile, int line, int depth, MBarrier& full) {
  // A broadcast axis has size 1 in the map.
  const int inner = strides.inner != 0 ? (int)tile.inner : 0;
  const int outer = strides.outer != 0 ? (int)tile.outer : 0;
  UNROLLED for (int i = 0; i < kBoxes; ++i, line += kBoxSide) {
    tma_load(&boxes[i], map, kKMajor ? depth : line, kKMajor ? line : depth, inner, outer, full);
  }
}

// A block's shared memory.
template <int kRows, int kColumns, int kStages, bool kPingPong>
struct Pipeline {
  static constexpr int kConsumers = kRows / kBoxSide;
  static constexpr int kBands = kPingPong ? kConsumers : 1;  // That a consumer has of its tile.
  static constexpr int kWarps = kConsumers * kWarpgroupThreads / kWarp;
  static constexpr int kTileWarps = kWarps / kBands;
  static constexpr int kAccumulators = kBoxSide * kColumns / kWarpgroupThreads;
  static constexpr int kColumnBoxes = kColumns / kBoxSide;

  struct Stage {
    Box a[kConsumers];
    Box b[kColumnBoxes];
  };

  Stage stages[kStages];
  Stored out_boxes[kWarps][kColumnBoxes][kOutBoxRows][kBoxSide];
  TileInfo tile_infos[kStages];
  MBarrier full[kStages];
  MBarrier empty[kStages];
  MBarrier turns[kConsumers];          // In ping-pong, a phase ends when that consumer may start,
  Cursor<kStages> starts[kConsumers];  // and this is where.

  METHOD void prepare() {
    if (thread_index() == 0) {
      UNROLLED for (int i = 0; i < kStages; ++i) {
        full[i].prepare(1);
        empty[i].prepare(kTileWarps);
      }
      UNROLLED for (int i = 0; i < kConsumers; ++i) turns[i].prepare(kTileWarps);
      starts[0] = {};
      fence_async_shared();
    }
    block_barrier();
  }

  METHOD void produce(const MatmulShape& shape, const Chunk* chunks,
                      const HopperArguments& hopper) {
    Cursor<kStages> at;
    ROLLED for (i64 index = block_index(); index < hopper.tiles; index += gridDim.x) {
      const GemmTile tile = swizzled_tile(shape, chunks, index, kRows, kColumns);
      if (tile.rows == 0) continue;
      const i64 matrix = shape.cut == kCutRows ? 0 : tile.outer * shape.inner.value + tile.inner;
      const int row = (int)(matrix * shape.rows + tile.row);
      const TileInfo info = {tile.out,         row,
                             (int)tile.column, tile.rows,
                             tile.columns,     (int)tile.depth,
                             (int)tile.outer,  (int)tile.inner,
                             (u32)index};
      ROLLED for (int panel = 0; panel < panels_in(info.depth); ++panel, at.advance()) {
        const int depth = (int)tile.start + panel * kBoxSide;
        empty[at.stage].wait(at.lap ^ 1);
        if (panel == 0) tile_infos[at.stage] = info;
        full[at.stage].arrive_and_expect(sizeof(Stage));
        load_panel<A_K_MAJOR>(stages[at.stage].a, hopper.a, shape.a, tile, (int)tile.row, depth,
                              full[at.stage]);
        load_panel<B_K_MAJOR>(stages[at.stage].b, hopper.b, shape.b, tile, info.column, depth,
                              full[at.stage]);
      }
    }
    empty[at.stage].wait(at.lap ^ 1);
    tile_infos[at.stage].rows = 0;
    full[at.stage].arrive();
  }

  // Only the lane that gives the stage back reads it, so that racecheck can follow the handover.
  METHOD TileInfo take_tile(int stage) {
    TileInfo own = {};
    if (lane_index() == 0) own = tile_infos[stage];
    return {__shfl_sync(~0U, own.out, 0),
            uniform(own.row),
            uniform(own.column),
            uniform(own.rows),
            uniform(own.columns),
            uniform(own.depth),
            HAS_EPILOGUE ? uniform(own.outer) : 0,
            HAS_EPILOGUE ? uniform(own.inner) : 0,
            HAS_EPILOGUE ? (u32)uniform(own.index) : 0};
  }

  METHOD void give_back(int stage) {
    warp_barrier();
    if (lane_index() == 0) empty[stage].arrive();
  }

  METHOD Cursor<kStages> take_turn(int warp, u32 parity) {
    turns[warp / kTileWarps].wait(parity);
    Cursor<kStages> own;
    if (lane_index() == 0) own = starts[warp / kTileWarps];
    return {uniform(own.stage), (u32)uniform(own.lap)};
  }

  // The next consumer's tile begins at the stage `start`.
  METHOD void pass_turn(int warp, Cursor<kStages> start) {
    const int next = (warp / kTileWarps + 1) % kConsumers;
    if (lane_index() != 0) return;
    if (warp % kTileWarps == 0) starts[next] = start;
    turns[next].arrive();
  }

  // Hands a warp's 16 rows to TMA, which writes them while the warp goes on.
  METHOD void send(const f32 (&sums)[kAccumulators], int warp, int row, const TileInfo& info,
                   const TensorMap& map) {
    const int lane = lane_index();
    if (lane == 0) tma_store_wait();
    warp_barrier();
    UNROLLED for (int i = 0; i < kColumnBoxes; ++i) {
      UNROLLED for (int j = 0; j < kBoxSide / 16; ++j) {
        const int pack = (2 * j + lane / 16) ^ lane % 8;
        stmatrix(&out_boxes[warp][i][lane % 16][8 * pack], sums + (i * kBoxSide + 16 * j) / 2);
      }
    }
    fence_async_shared();
    warp_barrier();
    if (lane != 0) return;
    UNROLLED for (int i = 0; i < kColumnBoxes; ++i) {
      if (i * kBoxSide >= info.columns) break;
      tma_store(map, info.column + i * kBoxSide, info.row + row, out_boxes[warp][i]);
    }
    tma_store_commit();
  }

  // Each step of the depth is a whole run here, so the swizzle does not matter.
  METHOD void clear_beyond(int depth, Stage& stage) {
    constexpr int kRunPacks = kBoxSide / kPack;
    constexpr int kThreads = kTileWarps * kWarp;
    uint4* const packs = (uint4*)&stage;
    ROLLED for (int i = thread_index() % kThreads; i < sizeof(Stage) / sizeof(uint4);
                i += kThreads) {
      if (i / kRunPacks % kBoxSide >= depth) packs[i] = {};
    }
    fence_async_shared();
    partial_barrier<kThreads>();
  }

  // Sums the products of a tile's panels, from the stage `at` on.
  METHOD void multiply(f32 (&sums)[kBands][kAccumulators], int warp, int tile_depth,
                       const MatmulShape& shape, Cursor<kStages>& at) {
    const int first_band = warp % kTileWarps * kOutBoxRows / kBoxSide;
    const int panels = panels_in(tile_depth);
    int previous = 0;
    ROLLED for (int panel = 0; panel < panels; ++panel) {
      const int current = at.stage;
      Stage& stage = stages[current];
      full[current].wait(at.lap);
      if constexpr (!A_K_MAJOR && !B_K_MAJOR) {
        const int left = tile_depth - panel * kBoxSide;
        if (left < kBoxSide && shape.cut == kCutDepth) clear_beyond(left, stage);
      }
      wgmma_fence();
      UNROLLED for (int depth = 0; depth < kBoxSide; depth += 16) {
        UNROLLED for (int band = 0; band < kBands; ++band) {
          wgmma<!A_K_MAJOR, !B_K_MAJOR>(
              sums[band], box_descriptor<A_K_MAJOR>(stage.a + first_band + band, depth),
              box_descriptor<B_K_MAJOR>(stage.b, depth), panel > 0 || depth > 0);
        }
      }
      wgmma_commit();
      at.advance();
      if (kPingPong && panel == panels - 1) pass_turn(warp, at);
      wgmma_wait<1>();
      if (panel > 0) give_back(previous);
      previous = current;
    }
    wgmma_wait<0>();
    UNROLLED for (int band = 0; band < kBands; ++band) fence_registers(sums[band]);
    give_back(previous);
  }

  METHOD void consume(int warp, const MatmulShape& shape, const Chunk* chunks, Stored* out,
                      Number* partials, const HopperArguments& hopper, const Epilogue& epilogue) {
    const int top = warp % kTileWarps * kOutBoxRows;
    f32 sums[kBands][kAccumulators] = {};
    Cursor<kStages> at;
    // The first consumer's first turn is the phase that a new barrier has just ended.
    for (u32 parity = warp < kTileWarps;; parity ^= 1) {
      if constexpr (kPingPong) at = take_turn(warp, parity);
      full[at.stage].wait(at.lap);
      const TileInfo info = take_tile(at.stage);
      if (info.rows == 0) break;

#if IS_STAGED
      const GemmTile tile = swizzled_tile(shape, chunks, info.index, kRows, kColumns);
      UNROLLED for (int band = 0; band < kBands; ++band) {
        const WarpOutput output = {epilogue, shape, tile, top + band * kBoxSide, 0, kColumns};
        if (!shape.is_split_k) output.prefetch<kColumns>();
      }
#elif HAS_EPILOGUE
      const ColumnInputs<kColumns> inputs(epilogue, info.outer, info.inner, info.column,
                                          info.columns);
#endif
      multiply(sums, warp, info.depth, shape, at);

      UNROLLED for (int band = 0; band < kBands; ++band) {
        const int row = top + band * kBoxSide;
        const int band_top = row / kBoxSide * kBoxSide;
        if (band_top >= info.rows) break;
#if IS_STAGED
        if (REDUCES || !shape.is_split_k) {
          static_assert(kStagedBytes <= sizeof out_boxes[0]);
          const WarpOutput output = {epilogue, shape, tile, row, 0, kColumns};
          output.run<kRows>(sums[band], (Number*)out_boxes[warp], partials,
                            job_of(shape, info.index));
          continue;
        }
#elif HAS_EPILOGUE
        inputs.run(epilogue, sums[band]);
#if REDUCES
        const i64 part = (job_of(shape, info.index) * kRows + band_top) / kBoxSide;
        fold_warpgroup(sums[band], info.rows - band_top, info.columns,
                       (f32*)out_boxes[warp / 4 * 4],
                       part_at(&shape, partials, part) + info.column);
        continue;
#endif
#endif
        // A box that crossed the tile's last row would overwrite another's.
        if (!IS_STAGED && hopper.maps_out && row + kOutBoxRows <= info.rows) {
          send(sums[band], warp, row, info, hopper.out);
        } else {
          store_accumulators(shape, out, partials, info.out + row * shape.columns, info.rows - row,
                             info.columns, sums[band]);
        }
        warp_barrier();
      }
    }
    if constexpr (kPingPong) pass_turn(warp, at);  // So that the next one sees the end too.
    if (lane_index() == 0) tma_store_wait();
  }
};

template <int kRows, int kColumns, int kStages, bool kPingPong, int kSharedBytes>
INLINE void warpgroup_matmul(const MatmulShape& shape, const Chunk* chunks, Stored* out,
                             Number* partials, const HopperArguments& hopper,
                             const Epilogue& epilogue) {
  using Own = Pipeline<kRows, kColumns, kStages, kPingPong>;
  static_assert(sizeof(Own) == kSharedBytes);
  Own& pipeline = *(Own*)shared_memory;
  pipeline.prepare();

  // An even split of the registers leaves too few for 128 sums a thread.
  constexpr bool kMovesRegisters = Own::kConsumers == 2 && Own::kBands * Own::kAccumulators == 128;
  const int warp = uniform(warp_index());
  if (warp >= Own::kWarps) {
    if constexpr (kMovesRegisters) asm volatile("setmaxnreg.dec.sync.aligned.u32 56;");
    if (warp == Own::kWarps && elect()) pipeline.produce(shape, chunks, hopper);
  } else {
    if constexpr (kMovesRegisters) asm volatile("setmaxnreg.inc.sync.aligned.u32 224;");
    pipeline.consume(warp, shape, chunks, out, partials, hopper, epilogue);
  }
}

// The operands come through their maps.
#define WARPGROUP_MATMUL(name, threads, ...)                                         \
  extern "C" __global__ __launch_bounds__(threads, 1) void name(                     \
      const __grid_constant__ MatmulShape shape, const Chunk* chunks, const Stored*, \
      const Stored*, Stored* out, Number* partials,                                  \
      const __grid_constant__ HopperArguments hopper EPILOGUE_PARAMETERS) {          \
    warpgroup_matmul<__VA_ARGS__>(shape, chunks, out, partials, hopper, EPILOGUE);   \
  }
