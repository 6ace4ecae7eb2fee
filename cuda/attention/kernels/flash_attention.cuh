// FlashAttention on tensor cores, for half types.
//
// A block is persistent: it takes one tile and head after another from its lists of the schedule.
// For each it loads its own rows once, and streams the rows that they see through two stages of
// shared memory, with `cp.async` filling one while the other is multiplied. Several blocks share a
// multiprocessor, so one's softmax runs beside another's GEMM.
//
// The tile suits the segment: a single warp for a short one, a warpgroup for a medium one, and more
// for a long one. The three passes (see gpu/attention/kernels/attention_tiles.h) are the same loop
// around a different step.
//
// The emitter provides SCALES_FIRST. Without it the scale is positive and there is no score
// Program, so the scale can join the exponent's other factor.

constexpr f32 kLog2E = 1.44269504f;
constexpr int kWidest = KEY_WIDTH > VALUE_WIDTH ? KEY_WIDTH : VALUE_WIDTH;

INLINE f32 fast_exp2(f32 x) {
  asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}

// These two reduce over the four lanes that share a row.
INLINE f32 quad_maximum(f32 x) {
  x = fmaxf(x, shuffle_number(x, 1));
  return fmaxf(x, shuffle_number(x, 2));
}

INLINE f32 quad_sum(f32 x) {
  x += shuffle_number(x, 1);
  return x + shuffle_number(x, 2);
}

// What a warp knows of its 16 rows of a tile.
template <class Config, bool kOwnsKeys>
struct WarpTile {
  using Gemm = TileGemm<Config>;
  static constexpr int kColumns = Config::kColumns;
  static constexpr int kThreads = Config::kWarps * kWarp;
  static constexpr bool kRepeatsHeads = kOwnsKeys;

  const AttentionShape& shape;
  const Tensors& tensors;
  const TileTask task;
  const int head;
  const Window window = window_of(&shape, &task, Gemm::kRows, kOwnsKeys);
  const int top = Config::kWarps > 1 ? uniform(warp_index()) * kWarpRows : 0;  // In the tile.
  const f32 scale = number_of_bits(shape.scale);

  __device__ __forceinline__ int first() const { return task.first + top; }
  __device__ __forceinline__ int rows() const { return task.own_length - first(); }
  __device__ __forceinline__ int group_heads() const {
    return (u32)shape.heads / (u32)shape.groups;
  }
  __device__ __forceinline__ bool exists(int half) const {
    return lane_index() / 4 + 8 * half < rows();
  }

  // Of one of the lane's two rows. One beyond the segment's end repeats the last.
  __device__ __forceinline__ int position(int half) const {
    return min(first() + lane_index() / 4 + 8 * half, task.own_length - 1);
  }

  template <class Own>
  __device__ __forceinline__ void load_own(Own& own, const Stored* tensor,
                                           const HeadStrides& strides) const {
    own.load(top, vector_at(tensor, strides, task.segment, task.own_start + first(), head),
             strides.row, rows());
  }

  template <class Tile>
  __device__ __forceinline__ void stream(Tile& tile, const Stored* from, i64 stride,
                                         int column) const {
    tile.template load<kColumns, kThreads>(thread_index(), 0, from + column * stride, stride,
                                           window.end - column);
  }

  __device__ __forceinline__ const Stored* streamed(const Stored* tensor,
                                                    const HeadStrides& strides,
                                                    int its_head) const {
    return vector_at(tensor, strides, task.segment, task.streamed_start, its_head);
  }

  template <int kWidth, class Tile>
  __device__ __forceinline__ void store(Tile& tile, const Accumulators<kWidth>& sums,
                                        const f32 (&factors)[2], Stored* tensor) const {
    const i64 heads = kOwnsKeys ? shape.groups : shape.heads;
    tile.template store<kWidth>(top, sums, factors,
                                tensor + ((task.own_start + first()) * heads + head) * kWidth,
                                heads * kWidth, rows());
  }

  // The score Program on accumulator i of the tile of scores that starts at `column`.
  __device__ __forceinline__ Scored pair(const HeadValues& of_head, f32 product, int column,
                                         int i) const {
    const int own = position(half_of(i));
    const int other = column + lane_index() % 4 * 2 + column_of(i);
    return scored(&tensors.operands, &of_head, product * scale, kOwnsKeys ? other : own,
                  kOwnsKeys ? own : other, sees(window, own, other));
  }

  // Replaces what lies outside the window. Most tiles of a long segment have nothing there.
  __device__ __forceinline__ void mask(Accumulators<kColumns>& values, int column,
                                       f32 hidden) const {
    const int last = min(first() + window.high, window.end - 1);
    if (column >= first() + kWarpRows - 1 + window.low && column + kColumns - 1 <= last) return;
    column += lane_index() % 4 * 2;
    UNROLLED for (int half = 0; half < 2; ++half) {
      const int low = position(half) + window.low - column;
      const int high = min(position(half) + window.high, window.end - 1) - column;
      UNROLLED for (int i = 0; i < kColumns / 2; ++i) {
        if (half_of(i) == half && (column_of(i) < low || column_of(i) > high)) values[i] = hidden;
      }
    }
  }
};

template <class Config>
struct KeysAndValues {
  SwizzledTile<Config::kColumns, KEY_WIDTH> keys;
  SwizzledTile<Config::kColumns, VALUE_WIDTH> values;
};

// What the two passes that own queries share.
template <class Config>
struct QueryTile : WarpTile<Config, false> {
  const HeadValues of_head = head_values(&this->tensors.operands, this->task.segment, this->head);
  const int group = this->head / this->group_heads();
  const Stored* const keys = this->streamed(this->tensors.k, this->shape.k, group);
  const Stored* const values = this->streamed(this->tensors.v, this->shape.v, group);

  __device__ __forceinline__ void load_stage(KeysAndValues<Config>& stage, int column, int) const {
    this->stream(stage.keys, keys, this->shape.k.row, column);
    this->stream(stage.values, values, this->shape.v.row, column);
  }

  // In the logsumexp.
  __device__ __forceinline__ i64 index(int half) const {
    return (this->task.own_start + this->position(half)) * this->shape.heads + this->head;
  }
};

template <class Config>
struct Forward {
  using Gemm = TileGemm<Config>;
  using Tile = QueryTile<Config>;
  static constexpr int kScores = Config::kColumns / 2;

  struct Shared {
    SwizzledTile<Gemm::kRows, kWidest> own;
    KeysAndValues<Config> stages[2];
  };

  const Tile& tile;
  Shared& shared;
  typename Gemm::template OwnRows<KEY_WIDTH, kWidest> queries = {shared.own};
  Accumulators<VALUE_WIDTH> result = {};
  f32 tops[2] = {NO_SCORE, NO_SCORE};
  f32 totals[2] = {};  // Over this lane's columns.

  __device__ __forceinline__ void load_own() {
    tile.load_own(queries, tile.tensors.q, tile.shape.q);
  }
  __device__ __forceinline__ void load_stage(int stage, int column, int) {
    tile.load_stage(shared.stages[stage], column, 0);
  }
  __device__ __forceinline__ void prepare() {}
  __device__ __forceinline__ void hold() { queries.hold(tile.top); }

  // The online softmax: turns scores into weights, relative to the highest score so far.
  __device__ __forceinline__ void weigh(Accumulators<Config::kColumns>& scores) {
    const f32 to_log2 = SCALES_FIRST ? kLog2E : tile.scale * kLog2E;
    f32 bases[2], factors[2], offsets[2];
    UNROLLED for (int half = 0; half < 2; ++half) {
      f32 top = tops[half];
      UNROLLED for (int i = 2 * half; i < kScores; i += 4) top =
          fmaxf(top, fmaxf(scores[i], scores[i + 1]));
      top = quad_maximum(top);
      bases[half] = top == NO_SCORE ? 0 : top;
      factors[half] = fast_exp2((tops[half] - bases[half]) * to_log2);
      offsets[half] = bases[half] * to_log2;
      tops[half] = top;
    }
    // The rounding of a huge offset would overflow the exponential.
    if (warp_ballot(fmaxf(fabsf(offsets[0]), fabsf(offsets[1])) > 4096)) {
      UNROLLED for (int i = 0; i < kScores; ++i) scores[i] -= bases[half_of(i)];
      offsets[0] = offsets[1] = 0;
    }
    f32 sums[4] = {totals[0] * factors[0], 0, totals[1] * factors[1], 0};
    UNROLLED for (int i = 0; i < kScores; ++i) {
      scores[i] = fast_exp2(fma(scores[i], to_log2, -offsets[half_of(i)]));
      sums[i % 4] += scores[i];
    }
    totals[0] = sums[0] + sums[1];
    totals[1] = sums[2] + sums[3];
    UNROLLED for (int i = 0; i < sizeof result / sizeof(f32); ++i) result[i] *= factors[half_of(i)];
  }

  template <class Prefetch>
  __device__ __forceinline__ void step(int stage, int column, int, Prefetch prefetch) {
    Accumulators<Config::kColumns> scores;
    Gemm::start_scores(scores, queries, tile.top, shared.stages[stage].keys);
    prefetch();
    Gemm::template finish<0>(scores);
    if (SCALES_FIRST) {
      UNROLLED for (int i = 0; i < kScores; ++i) scores[i] =
          tile.pair(tile.of_head, scores[i], column, i).score;
    }
    tile.mask(scores, column, NO_SCORE);
    weigh(scores);
    UNROLLED for (int i = 0; i < kScores; ++i) scores[i] *=
        tile.pair(tile.of_head, 0, column, i).dropout;
    Gemm::template start_adding<VALUE_WIDTH>(result, scores, shared.stages[stage].values);
    Gemm::template finish<0>(result);
  }

  __device__ __forceinline__ void store() {
    f32 factors[2];
    UNROLLED for (int half = 0; half < 2; ++half) {
      const f32 total = quad_sum(totals[half]);
      factors[half] = total == 0 ? 0 : __fdividef(1, total);
      if (lane_index() % 4 == 0 && tile.exists(half)) {
        tile.tensors.logsumexp[tile.index(half)] =
            (SCALES_FIRST ? tops[half] : tops[half] * tile.scale) + __logf(total);
      }
    }
    tile.template store<VALUE_WIDTH>(shared.own, result, factors, tile.tensors.out);
  }
};

template <class Config>
struct QueryGradient {
  using Gemm = TileGemm<Config>;
  using Tile = QueryTile<Config>;
  static constexpr int kScores = Config::kColumns / 2;

  struct Shared {
    SwizzledTile<Gemm::kRows, KEY_WIDTH> queries;
    SwizzledTile<Gemm::kRows, VALUE_WIDTH> d_outs;
    KeysAndValues<Config> stages[2];
  };

  const Tile& tile;
  Shared& shared;
  typename Gemm::template OwnRows<KEY_WIDTH> queries = {shared.queries};
  typename Gemm::template OwnRows<VALUE_WIDTH> d_outs = {shared.d_outs};
  Accumulators<KEY_WIDTH> d_queries = {};
  Statistics statistics[2];
  static constexpr int kOutPacks =
      (VALUE_WIDTH / kPack + 3) / 4;  // Of a row, for each of its lanes.
  uint4 outs[2][kOutPacks];

  __device__ __forceinline__ void load_own() {
    tile.load_own(queries, tile.tensors.q, tile.shape.q);
    tile.load_own(d_outs, tile.tensors.d_out, tile.shape.d_out);
  }
  __device__ __forceinline__ void load_stage(int stage, int column, int) {
    tile.load_stage(shared.stages[stage], column, 0);
  }

  __device__ __forceinline__ void prepare() {
    UNROLLED for (int half = 0; half < 2; ++half) {
      const uint4* const row = (const uint4*)(tile.tensors.out + tile.index(half) * VALUE_WIDTH);
      UNROLLED for (int i = 0; i < kOutPacks; ++i) {
        const int pack = 4 * i + lane_index() % 4;
        outs[half][i] = tile.exists(half) && pack < VALUE_WIDTH / kPack ? row[pack] : uint4{};
      }
      statistics[half].logsumexp = tile.tensors.logsumexp[tile.index(half)];
    }
  }

  __device__ __forceinline__ void hold() {
    queries.hold(tile.top);
    d_outs.hold(tile.top);
    UNROLLED for (int half = 0; half < 2; ++half) {
      f32 product = 0;
      UNROLLED for (int i = 0; i < kOutPacks; ++i) {
        const int pack = 4 * i + lane_index() % 4;
        if (pack >= VALUE_WIDTH / kPack) continue;
        const uint4 d_out =
            *(const uint4*)shared.d_outs.pack_at(tile.top + lane_index() / 4 + 8 * half, pack);
        UNROLLED for (int j = 0; j < kPack; ++j) {
          const auto element = [j](const uint4& pack) {
            return widen((Stored)((&pack.x)[j / 2] >> j % 2 * 16));
          };
          product = fma(element(d_out), element(outs[half][i]), product);
        }
      }
      statistics[half] = statistics_of(&tile.tensors, tile.index(half), statistics[half].logsumexp,
                                       quad_sum(product));
      if (lane_index() % 4 == 0 && tile.exists(half)) {
        tile.tensors.statistics[tile.head * tile.shape.queries + tile.task.own_start +
                                tile.position(half)] = statistics[half];
      }
    }
  }

  template <class Prefetch>
  __device__ __forceinline__ void step(int stage, int column, int, Prefetch prefetch) {
    Accumulators<Config::kColumns> scores, d_weights;
    Gemm::start_scores(scores, queries, tile.top, shared.stages[stage].keys);
    Gemm::start_scores(d_weights, d_outs, tile.top, shared.stages[stage].values);
    prefetch();
    Gemm::template finish<1>(scores);
    Scored pairs[kScores];
    UNROLLED for (int i = 0; i < kScores; ++i) {
      pairs[i] = tile.pair(tile.of_head, scores[i], column, i);
      scores[i] = fast_exp2((pairs[i].score - statistics[half_of(i)].logsumexp) * kLog2E);
    }
    Gemm::template finish<0>(d_weights);
    UNROLLED for (int i = 0; i < kScores; ++i) {
      d_weights[i] =
          score_cotangent(scores[i], d_weights[i], statistics[half_of(i)].delta, pairs[i]);
    }
    tile.mask(d_weights, column, 0);
    Gemm::template start_adding<KEY_WIDTH>(d_queries, d_weights, shared.stages[stage].keys);
    Gemm::template finish<0>(d_queries);
  }

  __device__ __forceinline__ void store() {
    const auto factor = [&](int half) {
      return statistics[half].logsumexp == -NO_SCORE ? 0 : tile.scale;
    };
    tile.template store<KEY_WIDTH>(shared.queries, d_queries, {factor(0), factor(1)},
                                   tile.tensors.d_q);
  }
};

// It computes the transposes of the scores. Heads too wide for both gradients to stay in registers
// take it once for each.
template <class Config, bool kForKeys = true, bool kForValues = true>
struct KeyGradients {
  using Gemm = TileGemm<Config>;
  using Tile = WarpTile<Config, true>;
  static constexpr int kScores = Config::kColumns / 2;

  struct Shared {
    KeysAndValues<Config> stages[2];  // They hold queries and the cotangents of their results.
    SwizzledTile<Gemm::kRows, KEY_WIDTH> keys;
    SwizzledTile<Gemm::kRows, VALUE_WIDTH> values;
  };

  const Tile& tile;
  Shared& shared;
  typename Gemm::template OwnRows<KEY_WIDTH> keys = {shared.keys};
  typename Gemm::template OwnRows<VALUE_WIDTH> values = {shared.values};
  Accumulators<KEY_WIDTH> d_keys = {};
  Accumulators<VALUE_WIDTH> d_values = {};
  const int first_head = tile.head * tile.group_heads();

  // They follow the tiles in shared memory, where they need no padding.
  __device__ __forceinline__ Statistics* statistics(int stage) const {
    return (Statistics*)(&shared + 1) + stage * Config::kColumns;
  }

  __device__ __forceinline__ void load_own() {
    tile.load_own(keys, tile.tensors.k, tile.shape.k);
    if (kForKeys) tile.load_own(values, tile.tensors.v, tile.shape.v);
  }

  __device__ __forceinline__ void load_stage(int stage, int column, int repeat) {
    const int head = first_head + repeat;
    tile.stream(shared.stages[stage].keys, tile.streamed(tile.tensors.q, tile.shape.q, head),
                tile.shape.q.row, column);
    tile.stream(shared.stages[stage].values,
                tile.streamed(tile.tensors.d_out, tile.shape.d_out, head), tile.shape.d_out.row,
                column);
    constexpr int kHalves = sizeof(Statistics) / sizeof(Stored);
    const int own = thread_index();
    const Statistics* const from =
        tile.tensors.statistics + head * tile.shape.queries + tile.task.streamed_start + column;
    static_assert(Config::kColumns <= Tile::kThreads);
    if (own < Config::kColumns) {
      cp_async<kHalves>((Stored*)(statistics(stage) + own), (const Stored*)(from + own),
                        column + own < tile.window.end ? kHalves : 0);
    }
  }

  __device__ __forceinline__ void prepare() {}

  __device__ __forceinline__ void hold() {
    keys.hold(tile.top);
    if (kForKeys) values.hold(tile.top);
  }

  template <class Prefetch>
  __device__ __forceinline__ void step(int stage, int column, int repeat, Prefetch prefetch) {
    auto& [queries, d_outs] = shared.stages[stage];
    const HeadValues of_head =
        head_values(&tile.tensors.operands, tile.task.segment, first_head + repeat);
    const Statistics* const of_queries = statistics(stage) + lane_index() % 4 * 2;
    Accumulators<Config::kColumns> scores, d_weights;
    Gemm::start_scores(scores, keys, tile.top, queries);
    if (kForKeys) Gemm::start_scores(d_weights, values, tile.top, d_outs);
    prefetch();
    Gemm::template finish<kForKeys ? 1 : 0>(scores);
    Scored pairs[kScores];
    UNROLLED for (int i = 0; i < kScores; ++i) {
      pairs[i] = tile.pair(of_head, scores[i], column, i);
      scores[i] = fast_exp2((pairs[i].score - of_queries[column_of(i)].logsumexp) * kLog2E);
    }
    tile.mask(scores, column, 0);
    if (kForKeys) {
      Gemm::template finish<0>(d_weights);
      UNROLLED for (int i = 0; i < kScores; ++i) {
        d_weights[i] =
            score_cotangent(scores[i], d_weights[i], of_queries[column_of(i)].delta, pairs[i]);
      }
    }
    UNROLLED for (int i = 0; i < kScores; ++i) scores[i] *= pairs[i].dropout;
    const typename Gemm::Weights weights = scores, d_scores = d_weights;
    if (kForValues) Gemm::template start_adding<VALUE_WIDTH>(d_values, weights, d_outs);
    if (kForKeys) Gemm::template start_adding<KEY_WIDTH>(d_keys, d_scores, queries);
    if (kForKeys) Gemm::template finish<0>(d_keys);
    if (kForValues) Gemm::template finish<0>(d_values);
  }

  __device__ __forceinline__ void store() {
    if (kForKeys)
      tile.template store<KEY_WIDTH>(shared.keys, d_keys, {tile.scale, tile.scale},
                                     tile.tensors.d_k);
    if (kForValues)
      tile.template store<VALUE_WIDTH>(shared.values, d_values, {1, 1}, tile.tensors.d_v);
  }
};

// Runs a pass on the tiles of the lists from kFirstList to kLastList. Short tiles take equally
// long, so blocks take them in turn. The others are taken through `cursor`, as blocks become free.
template <class Pass, int kFirstList, int kLastList, int kSharedBytes>
INLINE void run_tiles(const AttentionShape& shape, const Tensors& tensors, i64* cursor) {
  using Gemm = typename Pass::Gemm;
  using Tile = typename Pass::Tile;
  constexpr bool kTakesTurns = kFirstList == kShortTiles;
  static_assert(sizeof(typename Pass::Shared) +
                    (Tile::kRepeatsHeads ? 2 * Gemm::kColumns * sizeof(Statistics) : 0) + 16 ==
                kSharedBytes);
  auto& shared = *(typename Pass::Shared*)shared_memory;
  u32* const next_indices = (u32*)(shared_memory + kSharedBytes - 16);
  const auto work_for = [&](u32 index) {
    return work_at(&shape, tensors.schedule, kFirstList, kLastList,
                   Tile::kRepeatsHeads ? shape.groups : shape.heads, index);
  };

  u32 index = blockIdx.x;
  int parity = 0;  // A slow warp may still be reading the index of the tile before.
  ROLLED for (TileWork work = work_for(index); work.head >= 0; parity ^= 1) {
    const Tile tile = {shape, tensors, work.task, work.head};
    Pass pass = {tile, shared};
    const int begin = tile.window.begin;
    const int repeats = begin >= tile.window.end ? 0 : Tile::kRepeatsHeads ? tile.group_heads() : 1;
    pass.load_own();
    if (repeats > 0) pass.load_stage(0, begin, 0);
    pass.prepare();
    if (!kTakesTurns && thread_index() == 0)
      next_indices[parity] = gridDim.x + (u32)fetch_add(cursor, 1);
    Gemm::await_copies();
    pass.hold();

    ROLLED for (int stage = 0, column = begin, repeat = 0; repeat < repeats; stage ^= 1) {
      const bool wraps = column + Gemm::kColumns >= tile.window.end;
      const int next_column = wraps ? begin : column + Gemm::kColumns;
      const int next_repeat = repeat + (wraps ? 1 : 0);
      pass.step(stage, column, repeat, [&] {
        if (next_repeat < repeats) pass.load_stage(stage ^ 1, next_column, next_repeat);
      });
      Gemm::await_copies();
      column = next_column;
      repeat = next_repeat;
    }

    index = kTakesTurns ? index + gridDim.x : next_indices[parity];
    work = work_for(index);  // Its loads travel during the stores.
    pass.store();
  }
}

template <int kWarpCount, int kColumnCount, bool kWgmma, bool kHolds>
struct TileConfig {
  static constexpr int kWarps = kWarpCount;
  static constexpr int kColumns = kColumnCount;
  static constexpr bool kUsesWgmma = kWgmma;
  static constexpr bool kHoldsOwn = kHolds;
};

template <class Config, int kFirstList, int kLastList, int kSharedBytes>
INLINE void forward(const AttentionShape& shape, const Tensors& tensors) {
  run_tiles<Forward<Config>, kFirstList, kLastList, kSharedBytes>(
      shape, tensors, &tensors.schedule->cursors[kLastList]);
}

template <class Config, int kFirstList, int kLastList, int kSharedBytes>
INLINE void query_gradient(const AttentionShape& shape, const Tensors& tensors) {
  run_tiles<QueryGradient<Config>, kFirstList, kLastList, kSharedBytes>(
      shape, tensors, &tensors.schedule->cursors[kLastList]);
}

template <class Config, int kFirstList, int kLastList, int kSharedBytes>
INLINE void key_gradients(const AttentionShape& shape, const Tensors& tensors) {
  i64* const cursors = tensors.schedule->cursors;
  if constexpr (KEY_WIDTH + VALUE_WIDTH <= kMaxJointWidth) {
    run_tiles<KeyGradients<Config>, kFirstList, kLastList, kSharedBytes>(shape, tensors,
                                                                         cursors + kLastList);
  } else {
    run_tiles<KeyGradients<Config, true, false>, kFirstList, kLastList, kSharedBytes>(
        shape, tensors, cursors + kLastList);
    block_barrier();
    run_tiles<KeyGradients<Config, false, true>, kFirstList, kLastList, kSharedBytes>(
        shape, tensors, cursors + kTileLists + kLastList);
  }
}

#define ATTENTION_KERNEL(name, pass, resident, first_list, last_list, shared_bytes, warps, ...) \
  extern "C" __global__ __launch_bounds__(warps* kWarp, resident) void name(                    \
      const __grid_constant__ AttentionShape shape, TENSOR_PARAMETERS) {                        \
    pass<TileConfig<warps, __VA_ARGS__>, first_list, last_list, shared_bytes>(shape, TENSORS);  \
  }
