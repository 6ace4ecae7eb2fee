// The fusible primitives, which become instructions of a Program, and the broadcasting rules that
// they share.
#pragma once

#include <span>
#include <string_view>

#include "graph/primitive.hpp"

namespace serrate::detail {

struct ElementwiseAttrs {
  Op op;
  DType dtype;  // Operands are converted to it, except a condition and those of a comparison.
  SERRATE_ATTRS(op, dtype)
};

// (operands...), ElementwiseAttrs.
extern const Primitive kElementwise;

// What a cast does about half types, which a Program holds as float32.
enum class CastRounding : std::uint8_t {
  result,    // The result is rounded.
  both,      // So is the source, to its own dtype.
  deferred,  // A float32 is rounded only if it is stored (see defer_rounding).
};
struct CastAttrs {
  DType dtype;
  CastRounding rounding;
  SERRATE_ATTRS(dtype, rounding)
};

// (x), CastAttrs.
extern const Primitive kCast;
// (x, like): x repeated to the shape of `like`. x may be a scalar.
extern const Primitive kBroadcastLike;

// The attributes of every primitive whose role is `reduction` or `sweep`.
struct AlongAttrs {
  AxisSet axes;
  Op op = Op::add;                 // How kScan combines elements.
  bool reverse = false;            // For kScan.
  Reducer reducer = Reducer::sum;  // For kReduce.
  SERRATE_ATTRS(axes, op, reverse, reducer)
};

// These work along the axes of their AlongAttrs, in row-major order.
extern const Primitive kReduce;    // (x): its elements, combined.
extern const Primitive kCount;     // (like): the number of elements.
extern const Primitive kPosition;  // (like): each element's index.
// (like): the flat index over the axes before them.
extern const Primitive kSegmentIndex;

// (x) or (x, decay): the running combination. See Kind::scan.
extern const Primitive kScan;

struct CheckAttrs {
  Indexer indexer;  // The op that an error names.
  SERRATE_ATTRS(indexer)
};

// (indices, sizes), CheckAttrs: the indices, bounds-checked and counted from 0. See Kind::check.
extern const Primitive kCheck;
struct RowsAttrs {
  int leading;  // How many of the first axes number the rows.
  SERRATE_ATTRS(leading)
};

// The two gathers take (source, int64 ids). An id is in range, or negative to give zeros.
extern const Primitive kLookup;  // Gathers single elements, by row-major index.
// RowsAttrs: gathers whole rows. The ids have at least one axis.
extern const Primitive kGatherRows;

// How many of a primitive's first inputs must be in memory, and so come from an earlier step.
inline int inputs_in_memory(const Primitive& op) {
  return &op == &kGatherRows ? 2 : &op == &kLookup ? 1 : 0;
}

// The device of the inputs that are not scalars. Throws DeviceMismatchError if there are two.
Device common_device(std::string_view op, std::span<const ValuePtr> inputs);
// A spec of the shape that the inputs broadcast to.
Value broadcast_spec(std::string_view op, std::span<const ValuePtr> inputs, DType dtype);
// Throws ValueError unless `x` broadcasts to exactly the shape of `like`.
void check_broadcasts_to(std::string_view op, const ValuePtr& x, const ValuePtr& like);
// A spec of the shape of `ids`, followed by the axes of `source` after its first `leading`.
Value gathered_spec(const Value& source, const Value& ids, int leading);
// A spec of `x` with size 1 along these axes.
Value reduced_spec(const Value& x, AxisSet axes, DType dtype);

}  // namespace serrate::detail
