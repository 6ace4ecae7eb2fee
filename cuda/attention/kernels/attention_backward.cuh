// The two backward passes of flash_attention.cuh.
//
// The emitter provides kMaxJointWidth, the most columns of accumulators that fit in registers.

INLINE f32 weight_of(Scored pair, Statistics of_query) {
  return fast_exp2(fma(pair.score - of_query.logsumexp, LOG2_E, -of_query.log2_total));
}

// Its first trip over the keys finds the Statistics, and its second the gradient.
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
  Accumulators<KEY_WIDTH> d_queries = {};
  Statistics statistics[2] = {{logsumexp_at(&tile.tensors, tile.index(0))},
                              {logsumexp_at(&tile.tensors, tile.index(1))}};
  // Over this lane's columns, on the first trip.
  f32 totals[2] = {};
  f32 products[2] = {};

  METHOD int trips() const { return 2; }

  METHOD void load_own() {
    tile.template load_own<KEY_WIDTH>(shared.queries, tile.tensors.q, tile.shape.q);
    tile.template load_own<VALUE_WIDTH>(shared.d_outs, tile.tensors.d_out, tile.shape.d_out);
  }
  METHOD void load_stage(int stage, int column, int) {
    tile.load_stage(shared.stages[stage], column, 0);
  }

  template <class Prefetch>
  METHOD void step(int stage, int column, int trip, Prefetch prefetch) {
    Accumulators<Config::kColumns> scores, d_weights;
    Gemm::start_scores(scores, shared.queries, tile.top, shared.stages[stage].keys);
    Gemm::start_scores(d_weights, shared.d_outs, tile.top, shared.stages[stage].values);
    prefetch();
    if (trip == 1 && column == tile.window.begin) end_first_trip();
    Gemm::template finish<1>(scores);
    Scored pairs[kScores];
    UNROLLED for (int i = 0; i < kScores; ++i) {
      pairs[i] = tile.pair(tile.of_head, scores[i], column, i);
      scores[i] = weight_of(pairs[i], statistics[half_of(i)]);
    }
    tile.mask(scores, column, 0);
    Gemm::template finish<0>(d_weights);
    if (trip == 0) {
      UNROLLED for (int i = 0; i < kScores; ++i) {
        totals[half_of(i)] += scores[i];
        products[half_of(i)] =
            fma(scores[i], d_weights[i] * pairs[i].dropout, products[half_of(i)]);
      }
      return;
    }
    UNROLLED for (int i = 0; i < kScores; ++i) {
      d_weights[i] =
          score_cotangent(scores[i], d_weights[i], statistics[half_of(i)].delta, pairs[i]);
    }
    Gemm::template start_adding<KEY_WIDTH>(d_queries, d_weights, shared.stages[stage].keys);
    Gemm::template finish<0>(d_queries);
  }

  METHOD void end_first_trip() {
    UNROLLED for (int half = 0; half < 2; ++half) {
      Statistics& own = statistics[half];
      const f32 total = quad_sum(totals[half]);
      own.delta = delta_at(&tile.tensors, tile.index(half), own.logsumexp,
                           __fdividef(quad_sum(products[half]), total));
      own.log2_total = own.logsumexp == -NO_SCORE ? 0 : __log2f(total);
    }
  }

  METHOD void store() {
    f32 factors[2];
    UNROLLED for (int half = 0; half < 2; ++half) {
      factors[half] = statistics[half].logsumexp == -NO_SCORE ? 0 : tile.scale;
      if (lane_index() % 4 == 0 && tile.exists(half)) {
        tile.tensors.statistics[tile.head * tile.shape.queries + tile.task.own_start +
                                tile.position(half)] = statistics[half];
      }
    }
    tile.template store<KEY_WIDTH>(shared.queries, d_queries, factors, tile.tensors.d_q);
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
  Accumulators<KEY_WIDTH> d_keys = {};
  Accumulators<VALUE_WIDTH> d_values = {};
  const int first_head = tile.head * tile.group_heads();

  // They follow the tiles in shared memory, where they need no padding.
  METHOD Statistics* statistics(int stage) const {
    return (Statistics*)(&shared + 1) + stage * Config::kColumns;
  }

  METHOD void load_own() {
    tile.template load_own<KEY_WIDTH>(shared.keys, tile.tensors.k, tile.shape.k);
    if (kForKeys) tile.template load_own<VALUE_WIDTH>(shared.values, tile.tensors.v, tile.shape.v);
  }

  METHOD void load_stage(int stage, int column, int trip) {
    const int head = first_head + trip;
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

  METHOD int trips() const { return tile.group_heads(); }

  template <class Prefetch>
  METHOD void step(int stage, int column, int trip, Prefetch prefetch) {
    auto& [queries, d_outs] = shared.stages[stage];
    HeadValues of_head = head_values(&tile.tensors.operands, tile.task.segment, first_head + trip);
    const Statistics* const of_queries = statistics(stage) + lane_index() % 4 * 2;
    Accumulators<Config::kColumns> scores, d_weights;
    Gemm::start_scores(scores, shared.keys, tile.top, queries);
    if (kForKeys) Gemm::start_scores(d_weights, shared.values, tile.top, d_outs);
    prefetch();
    Gemm::template finish<kForKeys ? 1 : 0>(scores);
    Scored pairs[kScores];
    UNROLLED for (int i = 0; i < kScores; ++i) {
      pairs[i] = tile.pair(of_head, scores[i], column, i);
      scores[i] = weight_of(pairs[i], of_queries[column_of(i)]);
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

  METHOD void store() {
    if (kForKeys) {
      tile.template store<KEY_WIDTH>(shared.keys, d_keys, {tile.scale, tile.scale},
                                     tile.tensors.d_k);
    }
    if (kForValues) {
      tile.template store<VALUE_WIDTH>(shared.values, d_values, {1, 1}, tile.tensors.d_v);
    }
  }
};

template <class Config, int kFirstList, int kLastList, int kSharedBytes>
INLINE void query_gradient(const AttentionShape& shape, const Tensors& tensors, i64* cursors) {
  run_tiles<QueryGradient<Config>, kFirstList, kLastList, kSharedBytes>(shape, tensors, cursors);
}

template <class Config, int kFirstList, int kLastList, int kSharedBytes>
INLINE void key_gradients(const AttentionShape& shape, const Tensors& tensors, i64* cursors) {
  if constexpr (KEY_WIDTH + VALUE_WIDTH <= kMaxJointWidth) {
    run_tiles<KeyGradients<Config>, kFirstList, kLastList, kSharedBytes>(shape, tensors, cursors);
  } else {
    run_tiles<KeyGradients<Config, true, false>, kFirstList, kLastList, kSharedBytes>(
        shape, tensors, cursors);
    block_barrier();
    run_tiles<KeyGradients<Config, false, true>, kFirstList, kLastList, kSharedBytes>(
        shape, tensors, cursors != nullptr ? cursors + 1 : nullptr);
  }
}
