// What every attention kernel shares: its tensors, which tile a block takes, and what the tile
// sees.
//
// The backward pass is two kernels, and so needs no float atomics. The first owns queries. It
// writes the gradient of q, and for each query and head the Statistics that the second reads. The
// second owns keys, and sums their gradients over the queries of every head in their group. With P
// = exp(S - logsumexp), as in FlashAttention-2:
//
//   delta = sum(d_out * out) - d_logsumexp      dS = P * (dot(d_out, v) * dropout - delta) * slope
//   d_q = scale * dS k      d_k = scale * transpose(dS) q      d_v = transpose(P * dropout) d_out
//
// Two roundings would spoil that. A huge logsumexp, as a finite mask gives, has lost the log of the
// sum, so the first kernel adds P up and both correct it. And a half type's `out` is too coarse for
// delta, whose error the mean of the keys multiplies. So there, the first kernel goes over the keys
// twice, and first finds delta as sum(P * dot(d_out, v) * dropout).
//
// The emitter provides Stored, Number, `widen`, `narrow`, number_of_bits, KEY_WIDTH, VALUE_WIDTH,
// and the functions of the score Program (see gpu/attention/source.hpp).

// In three floats, since a device may have no doubles.
#define LOG2_E ((Number)0x1.715476p0f + (Number)0x1.4ae0cp-26f - (Number)0x1.e88830p-52f)
#define NO_SCORE ((Number)(-f32_of_bits(0x7f800000)))

// Laid out as (heads, queries), so that those of a tile are contiguous.
typedef struct ALIGNED(4 * sizeof(Number)) {
  Number logsumexp;  // Or +inf for a query that sees no key, which makes its weights 0.
  Number delta;
  Number log2_total;  // Of P before it is corrected.
} Statistics;

// Those from d_out on are null in the forward pass.
typedef struct {
  GLOBAL const TileCounts* schedule;
  GLOBAL const Stored* q;
  GLOBAL const Stored* k;
  GLOBAL const Stored* v;
  GLOBAL Stored* out;
  GLOBAL Number* logsumexp;
  GLOBAL const Stored* d_out;
  GLOBAL const Number* d_logsumexp;
  GLOBAL Statistics* statistics;
  GLOBAL Stored* d_q;
  GLOBAL Stored* d_k;
  GLOBAL Stored* d_v;
  Operands operands;
} Tensors;

#define TENSOR_PARAMETERS                                                               \
  BUFFER(const TileCounts, schedule), BUFFER(const Stored, q), BUFFER(const Stored, k), \
      BUFFER(const Stored, v), BUFFER(Stored, out), BUFFER(Number, logsumexp),          \
      BUFFER(const Stored, d_out), BUFFER(const Number, d_logsumexp),                   \
      BUFFER(Statistics, statistics), BUFFER(Stored, d_q), BUFFER(Stored, d_k),         \
      BUFFER(Stored, d_v), OPERAND_PARAMETERS

#define TENSORS                                                                                    \
  {                                                                                                \
    START(const TileCounts, schedule), START(const Stored, q), START(const Stored, k),             \
        START(const Stored, v), START(Stored, out), START(Number, logsumexp),                      \
        START(const Stored, d_out), START(const Number, d_logsumexp),                              \
        START(Statistics, statistics), START(Stored, d_q), START(Stored, d_k), START(Stored, d_v), \
    {                                                                                              \
      OPERAND_NAMES                                                                                \
    }                                                                                              \
  }

typedef struct {
  TileTask task;
  int head;  // For a tile of keys, their group. -1 after the last tile.
} TileWork;

// The `index`th pair of a tile and a head in the lists from `first` to `last`. Long tiles go head
// by head, so that the rows which running blocks stream stay in L2. Others go tile by tile, so that
// neighbouring blocks read neighbouring memory.
INLINE TileWork work_at(const AttentionShape* shape, GLOBAL const TileCounts* schedule, int first,
                        int last, u32 heads, u32 index) {
  TileWork work = {{0, 0, 0, 0, 0, 0}, -1};
  i64 slot = -1;
  UNROLLED for (int list = 0; list < kTileLists; ++list) {
    if (list < first || list > last) continue;
    const u32 count = (u32)schedule->counts[list];
    if (slot < 0 && index < count * heads) {
      work.head = (int)(list <= kLongTiles ? index / count : index % heads);
      slot = shape->starts[list] + (list <= kLongTiles ? index % count : index / heads);
    }
    index -= count * heads;
  }
  if (slot >= 0) work.task = ((GLOBAL const TileTask*)(schedule + 1))[slot];
  return work;
}

// The own row at position p sees the streamed rows from p + low to p + high. Some row of the tile
// sees each of those from `begin` up to `end`, and the others are never loaded.
typedef struct {
  int low;
  int high;
  int begin;
  int end;
} Window;

INLINE Window window_of(const AttentionShape* shape, const TileTask* task, int rows,
                        bool owns_keys) {
  const int shift = task->streamed_length - task->own_length;
  const int last = min(task->first + rows, task->own_length) - 1;
  const int low = shift - (int)(owns_keys ? shape->right : shape->left);
  const int high = shift + (int)(owns_keys ? shape->left : shape->right);
  Window window = {min(max(low, -task->own_length), task->streamed_length),
                   min(max(high, -task->own_length), task->streamed_length), 0, 0};
  window.begin = max(task->first + window.low, 0);
  window.end = low <= high ? min(last + window.high + 1, task->streamed_length) : 0;
  return window;
}

INLINE bool sees(Window window, int own, int streamed) {
  return streamed >= own + window.low && streamed <= own + window.high && streamed < window.end;
}

// `row` counts from the start of the batch.
INLINE GLOBAL const Stored* vector_at(GLOBAL const Stored* tensor, HeadStrides strides, int segment,
                                      i64 row, int head) {
  return tensor + segment * strides.segment + row * strides.row + head * strides.head;
}

// These two take a query's index in the logsumexp.
INLINE Number logsumexp_at(const Tensors* tensors, i64 index) {
  const Number logsumexp = tensors->logsumexp[index];
  return logsumexp == NO_SCORE ? -NO_SCORE : logsumexp;
}

// `product` is sum(d_out * out).
INLINE Number delta_at(const Tensors* tensors, i64 index, Number logsumexp, Number product) {
  if (logsumexp == -NO_SCORE) return 0;
  return tensors->d_logsumexp ? product - tensors->d_logsumexp[index] : product;
}

// dS. A key that the score hides may have any slope.
INLINE Number score_cotangent(Number weight, Number d_weight, Number delta, Scored pair) {
  const Number plain = weight * (d_weight * pair.dropout - delta);
  return HAS_SCORE && weight == 0 ? 0 : plain * pair.slope;
}
