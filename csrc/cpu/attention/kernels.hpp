// The attention kernels of one instruction set for one dtype. Like cpu/kernels.hpp, and for the
// same reason, this header defines no function.
//
// A tile of scores has a row for each key and a column for each query, so the softmax needs no sum
// across lanes. All but HeadRows are in the compute type, and their strides are in elements.
#pragma once

#include "cpu/matmul/kernels.hpp"

namespace serrate::detail::cpu {

// Vectors in memory: `heads` from each row in turn, starting with head `first` of the first row.
// Strides are in bytes.
struct HeadRows {
  std::byte* data;
  std::int64_t row_stride;
  std::int64_t head_stride;
  std::int64_t heads;
  std::int64_t first;
  std::int64_t count;
  std::int64_t width;
};

// Contiguous rows of `columns` elements, a whole number of vectors.
struct ScoreTile {
  std::byte* data;
  std::int64_t rows;
  std::int64_t columns;
};

// The pairs inside the window. In row r, they are the columns from `begin` up to `end`, both moved
// right by r * step.
struct Band {
  std::int64_t begin;
  std::int64_t end;
  std::int64_t step;
};

// The online softmax of a tile's queries, so far.
struct SoftmaxState {
  std::byte* maxima;
  std::byte* sums;       // Of exp(score - maximum).
  OutputMatrix results;  // The values times those weights, with a row for each query.
  std::int64_t queries;
  bool started;  // If not, none of these holds anything yet.
};

// What the backward pass knows of each query.
struct QueryTerms {
  std::byte* logsumexp;  // +inf for a query that sees no key, which makes its weights 0.
  std::byte* deltas;     // dot(out, its cotangent), less the cotangent of the logsumexp.
  std::byte* factors;    // 0 for a query that sees no key, and otherwise 1.
  std::byte* sums;       // Of exp(score - logsumexp) over the keys, or null if no query is swamped.
  std::byte* products;   // The sums of those weights times their cotangents, for half types.
};

// Whether any of some queries is of these rare kinds.
struct RareQueries {
  bool blind;  // It sees no key.
  // Its logsumexp is so large that rounding took part of the log of the sum, as under a mask of
  // -1e30.
  bool swamped;
};

// Rows that will be read soon. The products fetch them one at a time as they go, so that memory and
// arithmetic overlap. Addresses are integers, since they may pass the end of an operand.
struct RowPrefetcher {
  struct Rows {
    std::uintptr_t address;
    std::int64_t stride;  // In bytes.
    std::int64_t bytes;
    std::int64_t count;
  };

  std::int64_t count = 0;
  std::int64_t work_per_row = 1;  // In multiply-adds.
  std::int64_t credit = 0;        // The work done since the last row.
  Rows stack[8];                  // The last of `count` goes first.
};

// sums = a b, or sums += a b, where `columns` is a whole number of vectors.
struct TileProduct {
  OutputMatrix sums;
  Matrix a;
  OutputMatrix b;
  std::int64_t rows;
  std::int64_t columns;
  std::int64_t depth;
  bool add;
  RowPrefetcher* next_keys;
  RowPrefetcher* next_block;
};

// Where `factors` is not null, it has one for each row. A factor of 0 gives zeros, even from NaN.
struct AttentionKernels {
  // Each vector becomes a row, zero-padded to whole vectors.
  void (*pack_rows)(OutputMatrix to, const HeadRows& from, const std::byte* factors);
  // Each vector, times `scale`, becomes a column. Both axes are padded to whole vectors.
  void (*pack_columns)(OutputMatrix to, const HeadRows& from, double scale);
  // `streamed` asks for non-temporal stores. It needs vectors of whole, aligned cache lines.
  void (*unpack_rows)(const HeadRows& to, OutputMatrix from, const std::byte* factors, double scale,
                      bool streamed);

  void (*multiply)(const TileProduct& product);
  // sums = scale * a b', one vector wide, where `b` has a row for each of the few `columns`. The
  // depth is a whole number of vectors.
  void (*dot)(const TileProduct& product, double scale);
  // Sets the scores outside the band to -inf.
  void (*mask)(ScoreTile scores, Band band);
  // Turns scores into weights relative to the new maxima, and rescales the state to those.
  // `dropout` is a tile, or null.
  void (*advance_softmax)(ScoreTile scores, const std::byte* dropout, const SoftmaxState& state);
  // Adds the state of later keys. Both have started.
  void (*merge_softmax)(const SoftmaxState& state, const SoftmaxState& later);
  // Writes the logsumexp, and replaces each sum by the factor that normalizes its result.
  void (*finish_softmax)(const HeadRows& logsumexp, const SoftmaxState& state);

  // `logsumexp_cotangent` may have null data. It leaves the sums over the keys alone, and for half
  // types it leaves the dot product out of the deltas.
  RareQueries (*query_terms)(const QueryTerms& to, const HeadRows& out,
                             const HeadRows& out_cotangent, const HeadRows& logsumexp,
                             const HeadRows& logsumexp_cotangent);
  // Adds a tile to `terms.sums`, and to `terms.products` if `cotangents` is not null.
  void (*add_weights)(ScoreTile scores, const std::byte* cotangents, const std::byte* dropout,
                      const QueryTerms& terms);
  // Completes the deltas of half types, from the sums over all the keys.
  void (*finish_deltas)(const QueryTerms& terms, std::int64_t queries);
  // Turns scores into weights, and the weights' cotangents into those of the scaled scores.
  // `slopes` and `dropout` are tiles, or null.
  void (*softmax_gradient)(ScoreTile scores, std::byte* cotangents, const std::byte* slopes,
                           const std::byte* dropout, const QueryTerms& terms);
};

}  // namespace serrate::detail::cpu
