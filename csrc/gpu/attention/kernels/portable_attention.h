// FlashAttention on plain multiply-adds, for any float type and device.
//
// A thread keeps one row of its block's tile in registers: a query and its result so far, or a key,
// its value and their gradients. The block stages the streamed rows in shared memory, widened, and
// all threads read the same one at once, which is a broadcast. So a thread computes its scores
// alone, with an online softmax of its own, and a short segment wastes lanes but no steps.
//
// With warps, LANES threads share a wide row, and add up their dot products with shuffles.
//
// The emitter provides PASS (an AttentionPass), PACK (the elements in a vector load), LANES,
// CHAINS, HOLDS_ROWS, STAGE_ROWS and ROWS_AT_ONCE, which divides STAGE_ROWS.

#define TILE_ROWS (kBlockThreads / LANES)
// A thread's share of a row. It has the packs from its lane on, LANES apart.
#define PACKS(width) (((width) / PACK + LANES - 1) / LANES)
#define PITCH(width) (PACKS(width) * LANES)

// Rows too wide for registers stay in loops, which compile far sooner.
#if HOLDS_ROWS
#define OVER_PACKS UNROLLED
#else
#define OVER_PACKS ROLLED
#endif

typedef struct ALIGNED(PACK * sizeof(Stored)) {
  Stored at[PACK];
} StoredPack;

typedef struct ALIGNED(PACK * sizeof(Number)) {
  Number at[PACK];
} NumberPack;

INLINE int row_lane(void) { return thread_index() & (LANES - 1); }

INLINE NumberPack load_pack(GLOBAL const Stored* row, int pack, bool exists) {
  StoredPack stored = {{0}};
  if (exists) stored = ((GLOBAL const StoredPack*)row)[pack];
  NumberPack widened;
  UNROLLED for (int i = 0; i < PACK; ++i) widened.at[i] = widen(stored.at[i]);
  return widened;
}

INLINE void load_row(NumberPack* own, GLOBAL const Stored* row, int width) {
  OVER_PACKS for (int i = 0; i < PACKS(width); ++i) {
    const int pack = i * LANES + row_lane();
    own[i] = load_pack(row, pack, pack < width / PACK);
  }
}

INLINE void clear_row(NumberPack* own, int width) {
  const NumberPack zeros = {{0}};
  OVER_PACKS for (int i = 0; i < PACKS(width); ++i) own[i] = zeros;
}

INLINE void scale_row(NumberPack* own, Number factor, int width) {
  OVER_PACKS for (int i = 0; i < PACKS(width); ++i) {
    UNROLLED for (int j = 0; j < PACK; ++j) own[i].at[j] *= factor;
  }
}

INLINE void store_row(GLOBAL Stored* row, const NumberPack* own, int width) {
  OVER_PACKS for (int i = 0; i < PACKS(width); ++i) {
    const int pack = i * LANES + row_lane();
    StoredPack stored;
    UNROLLED for (int j = 0; j < PACK; ++j) stored.at[j] = narrow(own[i].at[j]);
    if (pack < width / PACK) ((GLOBAL StoredPack*)row)[pack] = stored;
  }
}

// Copies `rows` rows, and zeros after them up to a multiple of ROWS_AT_ONCE.
INLINE void stage_rows(LOCAL NumberPack* stage, GLOBAL const Stored* first, i64 stride, int rows,
                       int width) {
  enum { kInFlight = HOLDS_ROWS ? 4 : 1 };
  const int packs = (rows + ROWS_AT_ONCE - 1) / ROWS_AT_ONCE * ROWS_AT_ONCE * PITCH(width);
  ROLLED for (int done = thread_index(); done < packs; done += kInFlight * kBlockThreads) {
    NumberPack held[kInFlight];
    UNROLLED for (int i = 0; i < kInFlight; ++i) {
      const int row = (int)((u32)(done + i * kBlockThreads) / PITCH(width));
      const int pack = (int)((u32)(done + i * kBlockThreads) % PITCH(width));
      held[i] = load_pack(first + row * stride, pack, row < rows && pack < width / PACK);
    }
    UNROLLED for (int i = 0; i < kInFlight; ++i) {
      if (done + i * kBlockThreads < packs) stage[done + i * kBlockThreads] = held[i];
    }
  }
}

INLINE Number sum_over_row(NumberPack sums) {
  Number sum = sums.at[0];
  UNROLLED for (int j = 1; j < PACK; ++j) sum += sums.at[j];
#if LANES > 1
  UNROLLED for (int distance = 1; distance < LANES; distance *= 2) {
    sum += shuffle_number(sum, distance);
  }
#endif
  return sum;
}

// Where the key pass has two lanes to a row and the others one, those keep two CHAINS of sums. So a
// score has the same bits in every pass, which the exponential of a huge one needs.
INLINE Number dot_staged(const NumberPack* own, LOCAL const NumberPack* stage, int row, int width) {
  NumberPack sums[CHAINS] = {{{0}}};
  OVER_PACKS for (int i = 0; i < PACKS(width); ++i) {
    const NumberPack other = stage[row * PITCH(width) + i * LANES + row_lane()];
    NumberPack* const chain = &sums[i % CHAINS];
    UNROLLED for (int j = 0; j < PACK; ++j) chain->at[j] =
        fma(own[i].at[j], other.at[j], chain->at[j]);
  }
  return CHAINS > 1 ? sum_over_row(sums[0]) + sum_over_row(sums[CHAINS - 1])
                    : sum_over_row(sums[0]);
}

INLINE void add_staged(NumberPack* own, Number weight, LOCAL const NumberPack* stage, int row,
                       int width) {
  OVER_PACKS for (int i = 0; i < PACKS(width); ++i) {
    const NumberPack other = stage[row * PITCH(width) + i * LANES + row_lane()];
    UNROLLED for (int j = 0; j < PACK; ++j) own[i].at[j] = fma(weight, other.at[j], own[i].at[j]);
  }
}

// A thread beyond the end of the segment repeats its last row, and stores nothing.
#define OPEN_TILE(count, owns_keys)                                                         \
  SHARED NumberPack keys_or_queries[STAGE_ROWS * PITCH(KEY_WIDTH)];                         \
  SHARED NumberPack values_or_d_outs[STAGE_ROWS * PITCH(VALUE_WIDTH)];                      \
  const Tensors tensors = TENSORS;                                                          \
  const TileWork work =                                                                     \
      work_at(&shape, tensors.schedule, 0, kTileLists - 1, (u32)count, (u32)block_index()); \
  if (work.head < 0) return;                                                                \
  const TileTask task = work.task;                                                          \
  const Window window = window_of(&shape, &task, TILE_ROWS, owns_keys);                     \
  const int wanted = task.first + (int)((u32)thread_index() / LANES);                       \
  const int position = min(wanted, task.own_length - 1);                                    \
  const i64 own_row = task.own_start + position;                                            \
  const i64 index = own_row * count + work.head;                                            \
  const int group_heads = (int)((u32)shape.heads / (u32)shape.groups);                      \
  const Number scale = number_of_bits(shape.scale)

#define OWN_VECTOR(name) vector_at(tensors.name, shape.name, task.segment, own_row, work.head)
#define STAGE(to, name, head, width)                                                               \
  stage_rows(to,                                                                                   \
             vector_at(tensors.name, shape.name, task.segment, task.streamed_start + first, head), \
             shape.name.row, rows, width)
#define STAGE_KEYS()                                                \
  const int rows = min(window.end - first, STAGE_ROWS);             \
  block_barrier();                                                  \
  STAGE(keys_or_queries, k, work.head / group_heads, KEY_WIDTH);    \
  STAGE(values_or_d_outs, v, work.head / group_heads, VALUE_WIDTH); \
  block_barrier()

#if PASS == 0

KERNEL attend(const AttentionShape shape, TENSOR_PARAMETERS) {
  OPEN_TILE(shape.heads, false);
  HeadValues of_head = head_values(&tensors.operands, task.segment, work.head);
  NumberPack query[PACKS(KEY_WIDTH)];
  NumberPack result[PACKS(VALUE_WIDTH)];
  load_row(query, OWN_VECTOR(q), KEY_WIDTH);
  clear_row(result, VALUE_WIDTH);
  Number top = NO_SCORE;
  Number total = 0;

  ROLLED for (int first = window.begin; first < window.end; first += STAGE_ROWS) {
    STAGE_KEYS();
    ROLLED for (int row = 0; row < rows; row += ROWS_AT_ONCE) {
      Scored pairs[ROWS_AT_ONCE];
      Number new_top = top;
      UNROLLED for (int i = 0; i < ROWS_AT_ONCE; ++i) {
        const int key = first + row + i;
        const bool is_seen = sees(window, position, key);
        const Number score = scale * dot_staged(query, keys_or_queries, row + i, KEY_WIDTH);
        pairs[i] = scored(&tensors.operands, &of_head, score, position, key, is_seen);
        if (!is_seen) pairs[i].score = NO_SCORE;
        new_top = fmax(new_top, pairs[i].score);
      }
      if (new_top > top) {
        const Number factor = exp(top - new_top);
        total *= factor;
        scale_row(result, factor, VALUE_WIDTH);
        top = new_top;
      }
      const Number base = top == NO_SCORE ? 0 : top;
      UNROLLED for (int i = 0; i < ROWS_AT_ONCE; ++i) {
        const Number weight = exp(pairs[i].score - base);
        total += weight;
        add_staged(result, weight * pairs[i].dropout, values_or_d_outs, row + i, VALUE_WIDTH);
      }
    }
  }
  rejoin_block();

  note_bad_index(&tensors.operands, &of_head);
  if (wanted > position) return;
  scale_row(result, 1 / total, VALUE_WIDTH);
  if (total == 0) clear_row(result, VALUE_WIDTH);
  store_row(tensors.out + index * VALUE_WIDTH, result, VALUE_WIDTH);
  if (row_lane() == 0) tensors.logsumexp[index] = top + log(total);
}

#elif PASS == 1

KERNEL query_gradient(const AttentionShape shape, TENSOR_PARAMETERS) {
  OPEN_TILE(shape.heads, false);
  HeadValues of_head = head_values(&tensors.operands, task.segment, work.head);
  NumberPack query[PACKS(KEY_WIDTH)];
  NumberPack d_query[PACKS(KEY_WIDTH)];
  NumberPack d_out[PACKS(VALUE_WIDTH)];
  load_row(query, OWN_VECTOR(q), KEY_WIDTH);
  load_row(d_out, OWN_VECTOR(d_out), VALUE_WIDTH);
  clear_row(d_query, KEY_WIDTH);
  const bool is_half = sizeof(Stored) == 2;
  NumberPack sums = {{0}};
  OVER_PACKS for (int i = 0; i < PACKS(VALUE_WIDTH) && !is_half; ++i) {
    const int pack = i * LANES + row_lane();
    const NumberPack out =
        load_pack(tensors.out + index * VALUE_WIDTH, pack, pack < VALUE_WIDTH / PACK);
    UNROLLED for (int j = 0; j < PACK; ++j) sums.at[j] = fma(d_out[i].at[j], out.at[j], sums.at[j]);
  }
  Statistics own = {logsumexp_at(&tensors, index), 0, 0};
  own.delta = delta_at(&tensors, index, own.logsumexp, sum_over_row(sums));
  Number total = 0;
  Number product = 0;
  bool finds_delta = is_half;

  // One loop for both trips, since nested barriers slow a CPU's compiler.
  ROLLED for (int first = window.begin; first < window.end;) {
    STAGE_KEYS();
    ROLLED for (int row = 0; row < rows; ++row) {
      const bool is_seen = sees(window, position, first + row);
      const Number score = scale * dot_staged(query, keys_or_queries, row, KEY_WIDTH);
      const Number d_weight = dot_staged(d_out, values_or_d_outs, row, VALUE_WIDTH);
      const Scored pair =
          scored(&tensors.operands, &of_head, score, position, first + row, is_seen);
      const Number weight = is_seen ? exp(pair.score - own.logsumexp) : 0;
      total += weight;
      if (finds_delta) {
        product += is_seen ? weight * d_weight * pair.dropout : 0;
      } else {
        const Number d_score = score_cotangent(weight, d_weight, own.delta, pair);
        add_staged(d_query, is_seen ? d_score : 0, keys_or_queries, row, KEY_WIDTH);
      }
    }
    first += STAGE_ROWS;
    if (finds_delta && first >= window.end) {
      own.delta = delta_at(&tensors, index, own.logsumexp, product / total);
      finds_delta = false;
      total = 0;
      first = window.begin;
    }
  }
  rejoin_block();

  if (wanted > position) return;
  scale_row(d_query, scale / total, KEY_WIDTH);
  if (own.logsumexp == -NO_SCORE) {
    clear_row(d_query, KEY_WIDTH);
  } else {
    own.log2_total = log2(total);
  }
  store_row(tensors.d_q + index * KEY_WIDTH, d_query, KEY_WIDTH);
  if (row_lane() == 0) tensors.statistics[work.head * shape.queries + own_row] = own;
}

#else

KERNEL key_gradients(const AttentionShape shape, TENSOR_PARAMETERS) {
  SHARED Statistics statistics[STAGE_ROWS];
  OPEN_TILE(shape.groups, true);
  NumberPack key[PACKS(KEY_WIDTH)];
  NumberPack d_key[PACKS(KEY_WIDTH)];
  NumberPack value[PACKS(VALUE_WIDTH)];
  NumberPack d_value[PACKS(VALUE_WIDTH)];
  load_row(key, OWN_VECTOR(k), KEY_WIDTH);
  load_row(value, OWN_VECTOR(v), VALUE_WIDTH);
  clear_row(d_key, KEY_WIDTH);
  clear_row(d_value, VALUE_WIDTH);

  // One loop over the group's heads and their stages, since nested barriers slow a CPU's compiler.
  int head = work.head * group_heads;
  const int end_head = window.begin < window.end ? head + group_heads : head;
  ROLLED for (int first = window.begin; head < end_head;) {
    HeadValues of_head = head_values(&tensors.operands, task.segment, head);
    const int rows = min(window.end - first, STAGE_ROWS);
    block_barrier();
    STAGE(keys_or_queries, q, head, KEY_WIDTH);
    STAGE(values_or_d_outs, d_out, head, VALUE_WIDTH);
    ROLLED for (int row = thread_index(); row < rows; row += kBlockThreads) {
      statistics[row] =
          tensors.statistics[head * shape.queries + task.streamed_start + first + row];
    }
    block_barrier();
    ROLLED for (int row = 0; row < rows; ++row) {
      const Statistics its = statistics[row];
      const bool is_seen = sees(window, position, first + row);
      const Number score = scale * dot_staged(key, keys_or_queries, row, KEY_WIDTH);
      const Number d_weight = dot_staged(value, values_or_d_outs, row, VALUE_WIDTH);
      const Scored pair =
          scored(&tensors.operands, &of_head, score, first + row, position, is_seen);
      const Number weight = exp2(fma(pair.score - its.logsumexp, LOG2_E, -its.log2_total));
      const Number d_score = score_cotangent(weight, d_weight, its.delta, pair);
      if (is_seen && its.logsumexp != -NO_SCORE) {
        add_staged(d_value, weight * pair.dropout, values_or_d_outs, row, VALUE_WIDTH);
        add_staged(d_key, d_score, keys_or_queries, row, KEY_WIDTH);
      }
    }
    first += STAGE_ROWS;
    if (first >= window.end) {
      first = window.begin;
      ++head;
    }
  }
  rejoin_block();

  if (wanted > position) return;
  scale_row(d_key, scale, KEY_WIDTH);
  store_row(tensors.d_k + index * KEY_WIDTH, d_key, KEY_WIDTH);
  store_row(tensors.d_v + index * VALUE_WIDTH, d_value, VALUE_WIDTH);
}

#endif
