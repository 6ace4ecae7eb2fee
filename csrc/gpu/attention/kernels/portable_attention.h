// FlashAttention on plain multiply-adds, for any float type and device.
//
// A thread keeps one row of its block's tile in registers: a query and its result so far, or a key,
// its value and their gradients. The block stages the streamed rows in shared memory, widened, and
// all threads read the same one at once, which is a broadcast. So a thread computes its scores
// alone, with an online softmax of its own, and a short segment wastes lanes but no steps.
//
// With warps, LANES threads share wide rows, and add up their dot products with shuffles. They
// share two rows, so that each read of shared memory serves twice the multiply-adds: even lanes do
// the softmax of one, and odd lanes of the other. A thread has its own row's packs first, and then
// its neighbour's.
//
// The emitter provides PASS (an AttentionPass), PACK (the elements in a vector load), LANES,
// HOLDS_ROWS, STAGE_ROWS and ROWS_AT_ONCE, which divides STAGE_ROWS.

#define ROWS (LANES > 1 ? 2 : 1)
#define TILE_ROWS (kBlockThreads / LANES * ROWS)
#define EACH_ROW UNROLLED for (int r = 0; r < ROWS; ++r)
// A thread's share of a row. It has the packs from its lane on, LANES apart.
#define PACKS(width) (((width) / PACK + LANES - 1) / LANES)
#define PITCH(width) (PACKS(width) * LANES)

#if LANES > 1
#define of_neighbour(x) shuffle_number(x, 1)
#else
#define of_neighbour(x) (x)
#endif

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

// The neighbour's row is `apart` elements from this thread's.
INLINE void load_rows(NumberPack* own, GLOBAL const Stored* row, i64 apart, int width) {
  EACH_ROW OVER_PACKS for (int i = 0; i < PACKS(width); ++i) {
    const int pack = i * LANES + row_lane();
    own[r * PACKS(width) + i] = load_pack(row + r * apart, pack, pack < width / PACK);
  }
}

INLINE void clear_rows(NumberPack* own, int width) {
  const NumberPack zeros = {{0}};
  OVER_PACKS for (int i = 0; i < ROWS * PACKS(width); ++i) own[i] = zeros;
}

// Here and below, each thread gives the factor or weight of its own row.
INLINE void scale_rows(NumberPack* own, Number factor, int width) {
  const Number factors[2] = {factor, of_neighbour(factor)};
  OVER_PACKS for (int i = 0; i < ROWS * PACKS(width); ++i) {
    UNROLLED for (int j = 0; j < PACK; ++j) own[i].at[j] *= factors[i / PACKS(width)];
  }
}

// A row whose factor is 0 gets zeros, even from NaN.
INLINE void store_rows(GLOBAL Stored* row, i64 apart, const NumberPack* own, Number factor,
                       int width, bool stores) {
  const Number factors[2] = {factor, of_neighbour(factor)};
  EACH_ROW OVER_PACKS for (int i = 0; i < PACKS(width); ++i) {
    const int pack = i * LANES + row_lane();
    StoredPack stored;
    UNROLLED for (int j = 0; j < PACK; ++j) {
      stored.at[j] = narrow(factors[r] == 0 ? 0 : own[r * PACKS(width) + i].at[j] * factors[r]);
    }
    if (stores && pack < width / PACK) ((GLOBAL StoredPack*)(row + r * apart))[pack] = stored;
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

INLINE void add_products(NumberPack* sums, NumberPack a, NumberPack b) {
  UNROLLED for (int j = 0; j < PACK; ++j) sums->at[j] = fma(a.at[j], b.at[j], sums->at[j]);
}

// The total for this thread's row, from each lane's sums for both.
INLINE Number sum_over_row(const NumberPack* sums) {
  Number totals[ROWS];
  EACH_ROW {
    totals[r] = sums[r].at[0];
    UNROLLED for (int j = 1; j < PACK; ++j) totals[r] += sums[r].at[j];
  }
#if LANES > 1
  totals[0] += of_neighbour(totals[1]);
  UNROLLED for (int distance = 2; distance < LANES; distance *= 2) {
    totals[0] += shuffle_number(totals[0], distance);
  }
#endif
  return totals[0];
}

INLINE Number dot_staged(const NumberPack* own, LOCAL const NumberPack* stage, int row, int width) {
  NumberPack sums[ROWS] = {{{0}}};
  OVER_PACKS for (int i = 0; i < PACKS(width); ++i) {
    const NumberPack other = stage[row * PITCH(width) + i * LANES + row_lane()];
    EACH_ROW add_products(&sums[r], own[r * PACKS(width) + i], other);
  }
  return sum_over_row(sums);
}

INLINE void add_staged(NumberPack* own, Number weight, LOCAL const NumberPack* stage, int row,
                       int width) {
  const Number weights[2] = {weight, of_neighbour(weight)};
  OVER_PACKS for (int i = 0; i < PACKS(width); ++i) {
    const NumberPack other = stage[row * PITCH(width) + i * LANES + row_lane()];
    EACH_ROW {
      NumberPack* const sums = &own[r * PACKS(width) + i];
      UNROLLED for (int j = 0; j < PACK; ++j) sums->at[j] =
          fma(weights[r], other.at[j], sums->at[j]);
    }
  }
}

// A row beyond the end of the segment repeats its last. Only the threads that have the last one
// itself store anything of it.
#define OPEN_TILE(count, owns_keys)                                                         \
  SHARED NumberPack keys_or_queries[STAGE_ROWS * PITCH(KEY_WIDTH)];                         \
  SHARED NumberPack values_or_d_outs[STAGE_ROWS * PITCH(VALUE_WIDTH)];                      \
  const Tensors tensors = TENSORS;                                                          \
  const TileWork work =                                                                     \
      work_at(&shape, tensors.schedule, 0, kTileLists - 1, (u32)count, (u32)block_index()); \
  if (work.head < 0) return;                                                                \
  const TileTask task = work.task;                                                          \
  const Window window = window_of(&shape, &task, TILE_ROWS, owns_keys);                     \
  const int wanted =                                                                        \
      task.first + (int)((u32)thread_index() / LANES * ROWS + thread_index() % ROWS);       \
  const int position = min(wanted, task.own_length - 1);                                    \
  const int apart = min(wanted ^ (ROWS - 1), task.own_length - 1) - position;               \
  const bool stores = (wanted & -ROWS) < task.own_length;                                   \
  const bool leads = wanted == position && row_lane() < ROWS;                               \
  const i64 own_row = task.own_start + position;                                            \
  const i64 index = own_row * count + work.head;                                            \
  const int group_heads = (int)((u32)shape.heads / (u32)shape.groups);                      \
  const Number scale = number_of_bits(shape.scale)

#define LOAD_OWN(to, name, width)                                                      \
  load_rows(to, vector_at(tensors.name, shape.name, task.segment, own_row, work.head), \
            apart* shape.name.row, width)
#define STORE_OWN(name, count, own, factor, width) \
  store_rows(tensors.name + index * width, apart * count * width, own, factor, width, stores)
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
  NumberPack query[ROWS * PACKS(KEY_WIDTH)];
  NumberPack result[ROWS * PACKS(VALUE_WIDTH)];
  LOAD_OWN(query, q, KEY_WIDTH);
  clear_rows(result, VALUE_WIDTH);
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
      if (ROWS > 1 ? warp_ballot(new_top > top) != 0 : new_top > top) {
        const Number factor = new_top > top ? exp(top - new_top) : 1;
        total *= factor;
        scale_rows(result, factor, VALUE_WIDTH);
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
  STORE_OWN(out, shape.heads, result, total == 0 ? 0 : 1 / total, VALUE_WIDTH);
  if (leads) tensors.logsumexp[index] = top + log(total);
}

#elif PASS == 1

KERNEL query_gradient(const AttentionShape shape, TENSOR_PARAMETERS) {
  OPEN_TILE(shape.heads, false);
  HeadValues of_head = head_values(&tensors.operands, task.segment, work.head);
  NumberPack query[ROWS * PACKS(KEY_WIDTH)];
  NumberPack d_query[ROWS * PACKS(KEY_WIDTH)];
  NumberPack d_out[ROWS * PACKS(VALUE_WIDTH)];
  LOAD_OWN(query, q, KEY_WIDTH);
  LOAD_OWN(d_out, d_out, VALUE_WIDTH);
  clear_rows(d_query, KEY_WIDTH);
  const bool is_half = sizeof(Stored) == 2;
  NumberPack sums[ROWS] = {{{0}}};
  EACH_ROW OVER_PACKS for (int i = 0; i < PACKS(VALUE_WIDTH) && !is_half; ++i) {
    const int pack = i * LANES + row_lane();
    GLOBAL const Stored* const out = tensors.out + (index + r * apart * shape.heads) * VALUE_WIDTH;
    add_products(&sums[r], d_out[r * PACKS(VALUE_WIDTH) + i],
                 load_pack(out, pack, pack < VALUE_WIDTH / PACK));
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

  const bool sees_keys = own.logsumexp != -NO_SCORE;
  STORE_OWN(d_q, shape.heads, d_query, sees_keys ? scale / total : 0, KEY_WIDTH);
  if (sees_keys) own.log2_total = log2(total);
  if (leads) tensors.statistics[work.head * shape.queries + own_row] = own;
}

#else

KERNEL key_gradients(const AttentionShape shape, TENSOR_PARAMETERS) {
  SHARED Statistics statistics[STAGE_ROWS];
  OPEN_TILE(shape.groups, true);
  NumberPack key[ROWS * PACKS(KEY_WIDTH)];
  NumberPack d_key[ROWS * PACKS(KEY_WIDTH)];
  NumberPack value[ROWS * PACKS(VALUE_WIDTH)];
  NumberPack d_value[ROWS * PACKS(VALUE_WIDTH)];
  LOAD_OWN(key, k, KEY_WIDTH);
  LOAD_OWN(value, v, VALUE_WIDTH);
  clear_rows(d_key, KEY_WIDTH);
  clear_rows(d_value, VALUE_WIDTH);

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
      if (its.logsumexp != -NO_SCORE) {
        add_staged(d_value, is_seen ? weight * pair.dropout : 0, values_or_d_outs, row,
                   VALUE_WIDTH);
        add_staged(d_key, is_seen ? d_score : 0, keys_or_queries, row, KEY_WIDTH);
      }
    }
    first += STAGE_ROWS;
    if (first >= window.end) {
      first = window.begin;
      ++head;
    }
  }
  rejoin_block();

  STORE_OWN(d_k, shape.groups, d_key, scale, KEY_WIDTH);
  STORE_OWN(d_v, shape.groups, d_value, 1, VALUE_WIDTH);
}

#endif
