// A matrix product of half types on Hopper's `wgmma`, for operands that the copy engine can read.
//
// Each multiprocessor keeps one block, which takes every gridDim.x-th tile. Its warpgroups have
// different work, and meet only at a ring of stages in shared memory:
//
// - The producer, a single thread, walks the tiles. It waits until a stage is `empty`, and has the
//   copy engine fill it with a panel of each operand. With a tile's first panels goes an Order that
//   describes the tile. It runs ahead, so the next tile loads while this one is written.
// - Each consumer takes 64 rows of the tile. It waits until a stage is `full`, starts its products,
//   and gives back the stage before, whose products have then finished.
//
// Two blocks whose tiles have one operand's panels in common may run as a cluster. Each loads half
// of those boxes for both, so a stage is empty only once the consumers of both have given it back.
//
// The copy engine gives zeros beyond an operand's edges. A segment's last tile does load the next
// segment's rows, but those reach only rows of sums that are never written.
//
// The emitter provides multiply_async for each width of tile, as it must spell out every register.

constexpr int kWarpgroupThreads = 128;

// What consumers need to know of a Tile.
struct Order {
  i64 out;
  int row;  // Among all the rows of the result.
  int column;
  int rows;
  int columns;
  int panels;  // Or 0, after the last tile.
};

// A place in the ring, and the parity of the laps so far.
template <int kStages>
struct Cursor {
  int stage = 0;
  u32 lap = 0;

  __device__ __forceinline__ void advance() {
    if (++stage == kStages) {
      stage = 0;
      lap ^= 1;
    }
  }
};

// Clusters are pairs of consecutive blocks.
INLINE int rank_in_cluster() { return blockIdx.x % 2; }

template <bool kDeep, int kBoxes>
INLINE void load_panel(Box (&boxes)[kBoxes], const TensorMap& map, const MatrixStrides& strides,
                       const Tile& tile, int line, int depth, bool is_shared, Barrier& full) {
  // A broadcast axis has size 1 in the map.
  const int inner = strides.inner != 0 ? (int)tile.inner : 0;
  const int outer = strides.outer != 0 ? (int)tile.outer : 0;
  UNROLLED for (int i = 0; i < kBoxes; ++i, line += kBoxSide) {
    if (is_shared && i % 2 != rank_in_cluster()) continue;
    load_box(&boxes[i], map, kDeep ? depth : line, kDeep ? line : depth, inner, outer, full,
             is_shared);
  }
}

// A block's shared memory. Each consumer warp has kOutBoxes in which results wait for the copy
// engine.
template <int kRows, int kColumns, int kStages, int kOutBoxes>
struct Pipeline {
  static constexpr int kConsumers = kRows / kBoxSide;
  static constexpr int kWarps = kConsumers * kWarpgroupThreads / kWarp;
  static constexpr int kSums = kBoxSide * kColumns / kWarpgroupThreads;
  static_assert(kColumns / kBoxSide % kOutBoxes == 0);

  struct Stage {
    Box a[kConsumers];
    Box b[kColumns / kBoxSide];
  };

  Stage stages[kStages];
  Stored out_boxes[kWarps][kOutBoxes][kOutBoxRows][kBoxSide];
  Order orders[kStages];
  Barrier full[kStages];
  Barrier empty[kStages];

  __device__ __forceinline__ void prepare(bool in_cluster) {
    if (thread_index() == 0) {
      UNROLLED for (int i = 0; i < kStages; ++i) {
        full[i].prepare(1);
        empty[i].prepare(in_cluster ? 2 * kWarps : kWarps);
      }
      publish_to_copies();
    }
    block_barrier();
    if (in_cluster) cluster_barrier();
  }

  __device__ __forceinline__ void produce(const MatmulShape& shape, const Strip* strips,
                                          const HopperArguments& hopper) {
    Cursor<kStages> at;
    ROLLED for (i64 index = block_index(); index < hopper.tiles; index += gridDim.x) {
      const Tile tile = banded_tile(shape, strips, index, kRows, kColumns);
      if (tile.rows == 0) continue;
      const i64 matrix = shape.cut == kCutRows ? 0 : tile.outer * shape.inner.value + tile.inner;
      const Order order = {tile.out,         (int)(matrix * shape.rows + tile.row),
                           (int)tile.column, tile.rows,
                           tile.columns,     (int)divide_up(tile.depth, kBoxSide)};
      ROLLED for (int panel = 0; panel < order.panels; ++panel, at.advance()) {
        const int depth = (int)tile.start + panel * kBoxSide;
        empty[at.stage].wait(at.lap ^ 1);
        if (panel == 0) orders[at.stage] = order;
        full[at.stage].arrive_and_expect(sizeof(Stage));
        load_panel<A_DEEP>(stages[at.stage].a, hopper.a, shape.a, tile, (int)tile.row, depth,
                           hopper.sharing == Sharing::a, full[at.stage]);
        load_panel<B_DEEP>(stages[at.stage].b, hopper.b, shape.b, tile, order.column, depth,
                           hopper.sharing == Sharing::b, full[at.stage]);
      }
    }
    // A whole lap, since the block must outlive the other's arrivals at its barriers.
    ROLLED for (int i = 0; i < kStages; ++i, at.advance()) {
      empty[at.stage].wait(at.lap ^ 1);
      if (i > 0) continue;
      orders[at.stage].panels = 0;
      full[at.stage].arrive();
    }
  }

  __device__ __forceinline__ void give_back(int stage, bool in_cluster) {
    warp_barrier();
    if (lane_index() == 0) empty[stage].arrive();
    if (lane_index() == 1 && in_cluster) empty[stage].arrive_in(rank_in_cluster() ^ 1);
  }

  // Hands a warp's 16 rows to the copy engine, which writes them during the next tile's products.
  __device__ __forceinline__ void send(const f32 (&sums)[kSums], int warp, const Order& order,
                                       const TensorMap& map) {
    const int lane = lane_index();
    UNROLLED for (int i = 0; i < kColumns / kBoxSide; ++i) {
      auto& box = out_boxes[warp][i % kOutBoxes];
      if (lane == 0) wait_for_stores<kOutBoxes - 1>();
      warp_barrier();
      UNROLLED for (int j = 0; j < kBoxSide / 16; ++j) {
        const int pack = (2 * j + lane / 16) ^ lane % 8;
        store_sums(&box[lane % 16][8 * pack], sums + (i * kBoxSide + 16 * j) / 2);
      }
      publish_to_copies();
      warp_barrier();
      if (lane == 0) {
        if (i * kBoxSide < order.columns) {
          store_box(map, order.column + i * kBoxSide, order.row + warp * kOutBoxRows, box);
        }
        commit_stores();
      }
    }
  }

  __device__ __forceinline__ void consume(int warp, const MatmulShape& shape, Stored* out,
                                          Number* partials, const HopperArguments& hopper) {
    const bool in_cluster = hopper.sharing != Sharing::nothing;
    const int row = warp * kOutBoxRows;
    f32 sums[kSums] = {};
    for (Cursor<kStages> at;;) {
      full[at.stage].wait(at.lap);
      const int panels = uniform(orders[at.stage].panels);
      if (panels == 0) break;
      const Order order = orders[at.stage];

      int previous = 0;
      ROLLED for (int panel = 0; panel < panels; ++panel, at.advance()) {
        const Stage& stage = stages[at.stage];
        full[at.stage].wait(at.lap);
        begin_products();
        UNROLLED for (int depth = 0; depth < kBoxSide; depth += 16) {
          multiply_async(sums, describe<A_DEEP>(stage.a + row / kBoxSide, depth),
                         describe<B_DEEP>(stage.b, depth), panel > 0 || depth > 0);
        }
        commit_products();
        wait_for_products<1>();
        if (panel > 0) give_back(previous, in_cluster);
        previous = at.stage;
      }
      wait_for_products<0>();
      pin(sums);
      give_back(previous, in_cluster);

      // A box that crossed the tile's last row would overwrite another's.
      if (hopper.maps_out && row + kOutBoxRows <= order.rows) {
        send(sums, warp, order, hopper.out);
      } else {
        write_sums(shape, out, partials, order.out + row * shape.columns, order.rows - row,
                   order.columns, sums);
      }
      warp_barrier();
    }
    if (lane_index() == 0) wait_for_stores<0>();
  }
};

template <int kRows, int kColumns, int kStages, int kOutBoxes, int kSharedBytes>
INLINE void warpgroup_matmul(const MatmulShape& shape, const Strip* strips, Stored* out,
                             Number* partials, const HopperArguments& hopper) {
  using Own = Pipeline<kRows, kColumns, kStages, kOutBoxes>;
  static_assert(sizeof(Own) == kSharedBytes);
  Own& pipeline = *(Own*)shared_memory;
  pipeline.prepare(hopper.sharing != Sharing::nothing);

  // An even split of the registers leaves too few for the widest tile's sums.
  constexpr bool kMovesRegisters = Own::kConsumers == 2 && Own::kSums == 128;
  const int warp = uniform(warp_index());
  if (warp >= Own::kWarps) {
    if constexpr (kMovesRegisters) asm volatile("setmaxnreg.dec.sync.aligned.u32 56;");
    if (warp == Own::kWarps && elect()) pipeline.produce(shape, strips, hopper);
  } else {
    if constexpr (kMovesRegisters) asm volatile("setmaxnreg.inc.sync.aligned.u32 224;");
    pipeline.consume(warp, shape, out, partials, hopper);
  }
}

// The operands come through their maps.
#define WARPGROUP_MATMUL(name, threads, ...)                                         \
  extern "C" __global__ __launch_bounds__(threads, 1) void name(                     \
      const __grid_constant__ MatmulShape shape, const Strip* strips, const Stored*, \
      const Stored*, Stored* out, Number* partials,                                  \
      const __grid_constant__ HopperArguments hopper) {                              \
    warpgroup_matmul<__VA_ARGS__>(shape, strips, out, partials, hopper);             \
  }
