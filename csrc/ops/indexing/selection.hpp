// The internal entry points of indexing that copies. The public ops check their arguments, then
// call these.
#pragma once

#include "ops/indexing/gather.hpp"
#include "ops/internal.hpp"
#include "serrate/views.hpp"

namespace serrate::detail {

// Ids name elements of the dense axes from `axis` up to `end`, in row-major order, and their shape
// replaces those axes. Ids along several axes must have been checked.
Array take_axes(Indexer indexer, const Array& x, const Array& ids, int axis, int end,
                Coverage coverage = Coverage::any);
// `take`, along any axis.
Array take_on(Indexer indexer, const Array& x, const Array& ids, int axis);
// take_along_axis, for indices that are known to be in range, such as those of a sort.
Array take_unchecked(const Array& x, const Array& indices, int axis, Coverage coverage);
// The flat indices of the elements that it takes.
Array flat_ids_along(const Array& x, const Array& indices, int axis);
// The entry at `position` on axis 1 of each segment.
Array row_of_each(const Ragged& x, std::int64_t position);
// Throws ValueError unless the ids suit this ragged axis: the same for all segments, or their own.
void check_ids_in_segments(std::string_view op, const Array& x, const Array& ids, int axis);

// Whether `index` would share the memory of `x`.
bool gives_view(const Array& x, const std::vector<Index>& indices);

// The rows where a mask over the first axes of `x` is true. A ragged one picks along its last axis.
Array masked_rows(const Array& x, const Array& mask);
// The flat indices at which a dense mask is true.
Tensor true_indices(const Tensor& mask);
// The same for any mask. A (B, kRagged) gives each segment its own.
Array true_rows(const Array& mask);
// Throws unless the mask has the shape of the axes of `x` from `axis` on.
void check_mask(const Array& x, const Array& mask, int axis);

// Throws IndexError unless they are a vector.
void check_segment_ids(std::string_view op, const Array& ids);
Ragged select_segments(Indexer indexer, const Ragged& x, const Array& ids, Coverage coverage);
// The same for a gather's ids, of which a negative one gives an empty segment.
Ragged gather_segments(const Ragged& x, const Array& ids, Coverage coverage);
// The entries of axis 1 that flat ids name: rows, or a nested batch's inner segments. The ids are
// (B, kRagged) or (B, k).
Array gather_entries(const Ragged& x, const Array& ids, Coverage coverage);
// A (B, k) as a batch whose lengths are all k. A Ragged stays as it is.
Ragged as_batch(const Array& ids);
// Python's start:stop:step among the segments, and in each of them.
Ragged strided_segments(const Ragged& x, const Slice& slice);
Ragged slice_rows(const Ragged& x, const Slice& slice);

// Where some segments' rows start and end in their batch.
struct RowSpans {
  Array starts;
  Array ends;
};
RowSpans row_spans(const Ragged& x);
// The ids in the batch of the rows that a slice takes from each.
Ragged sliced_row_ids(const RowSpans& spans, const Slice& slice);

Ragged flip_rows(const Ragged& x);

// These implement Grouping's methods. `order` is a permutation of the rows.
Ragged group_rows(const Ragged& order, const Tensor& x);
Tensor ungroup_rows(const Ragged& order, const Ragged& x);

// Undoes a concat along `axis` of arrays with the sizes of those in `like`.
std::vector<Array> parts_of_concat(const Array& whole, const std::vector<Array>& like, int axis);

}  // namespace serrate::detail
