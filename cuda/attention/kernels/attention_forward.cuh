// The forward pass of flash_attention.cuh.
//
// The emitter provides SCALES_FIRST. Without it the scale is positive and there is no score
// Program, so the scale can join the exponent's other factor.

constexpr int kWidest = KEY_WIDTH > VALUE_WIDTH ? KEY_WIDTH : VALUE_WIDTH;

template <class Config>
struct Forward {
  using Gemm = TileGemm<Config>;
  using Tile = QueryTile<Config>;
  static constexpr int kScores = Config::kColumns / 2;

  struct Shared {
    SwizzledTile<Gemm::kRows, kWidest> queries;  // The results pass through it too.
    KeysAndValues<Config> stages[2];
  };

  const Tile& tile;
  Shared& shared;
  Accumulators<VALUE_WIDTH> result = {};
  f32 tops[2] = {NO_SCORE, NO_SCORE};
  f32 totals[2] = {};  // Over this lane's columns.

  METHOD void load_own() {
    tile.template load_own<KEY_WIDTH>(shared.queries, tile.tensors.q, tile.shape.q);
  }
  METHOD void load_stage(int stage, int column, int) {
    tile.load_stage(shared.stages[stage], column, 0);
  }
  METHOD int trips() const { return 1; }

  // The online softmax: turns scores into weights, relative to the highest score so far.
  METHOD void weigh(Accumulators<Config::kColumns>& scores) {
    const f32 to_log2 = SCALES_FIRST ? LOG2_E : tile.scale * LOG2_E;
    f32 bases[2], factors[2], offsets[2];
    UNROLLED for (int half = 0; half < 2; ++half) {
      f32 top = tops[half];
      UNROLLED for (int i = 2 * half; i < kScores; i += 4) {
        top = fmaxf(top, fmaxf(scores[i], scores[i + 1]));
      }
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
  METHOD void step(int stage, int column, int, Prefetch prefetch) {
    Accumulators<Config::kColumns> scores;
    Gemm::start_scores(scores, shared.queries, tile.top, shared.stages[stage].keys);
    prefetch();
    Gemm::template finish<0>(scores);
    if (SCALES_FIRST) {
      UNROLLED for (int i = 0; i < kScores; ++i) {
        scores[i] = tile.pair(tile.of_head, scores[i], column, i).score;
      }
    }
    tile.mask(scores, column, NO_SCORE);
    weigh(scores);
    UNROLLED for (int i = 0; i < kScores; ++i) {
      scores[i] *= tile.pair(tile.of_head, 0, column, i).dropout;
    }
    Gemm::template start_adding<VALUE_WIDTH>(result, scores, shared.stages[stage].values);
    Gemm::template finish<0>(result);
  }

  METHOD void store() {
    note_bad_index(&tile.tensors.operands, &tile.of_head);
    f32 factors[2];
    UNROLLED for (int half = 0; half < 2; ++half) {
      const f32 total = quad_sum(totals[half]);
      factors[half] = total == 0 ? 0 : __fdividef(1, total);
      if (lane_index() % 4 == 0 && tile.exists(half)) {
        tile.tensors.logsumexp[tile.index(half)] =
            (SCALES_FIRST ? tops[half] : tops[half] * tile.scale) + __logf(total);
      }
    }
    tile.template store<VALUE_WIDTH>(shared.queries, result, factors, tile.tensors.out);
  }
};

template <class Config, int kFirstList, int kLastList, int kSharedBytes>
INLINE void forward(const AttentionShape& shape, const Tensors& tensors, i64* cursors) {
  run_tiles<Forward<Config>, kFirstList, kLastList, kSharedBytes>(shape, tensors, cursors);
}
