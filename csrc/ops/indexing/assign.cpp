// In-place writes: `x[...] = y`, and operators such as +=.
#include "core/message.hpp"
#include "graph/memory.hpp"
#include "graph/trace.hpp"
#include "graph/writes.hpp"
#include "ops/index_math.hpp"
#include "ops/indexing/selection.hpp"
#include "serrate/creation.hpp"
#include "serrate/math.hpp"
#include "serrate/scans.hpp"
#include "serrate/sorting.hpp"

namespace serrate {

using namespace detail;

namespace {

// `source` with the target's dtype, as something that broadcasts to its shape.
Array fitted(const ValuePtr& target, Array source) {
  while (!source.is_ragged() && source.ndim() > target->rank() && source.size(0) == 1) {
    source = remove_axes(source, only(0));  // As NumPy does.
  }
  check_broadcasts_to("assign (the target's shape, then the source's)", value_of(source), target);
  return converted(source, target->dtype);
}

// `source` with the target's dtype, as something that broadcasts against the target's flat shape.
Value prepared_source(const ValuePtr& target, const Operand& source) {
  if (const Scalar* scalar = source.scalar()) {
    const Scalar number = target->dtype == DType::boolean ? Scalar(scalar->real() != 0) : *scalar;
    const ValuePtr one_element = share(spec({}, target->dtype, target->device));
    return *apply(kBroadcastLike, {scalar_value("assign", number, target->dtype), one_element});
  }
  ValuePtr value = value_of(fitted(target, *source.array()));
  if (target->is_ragged() && !value->is_ragged()) value = apply(kBroadcastLike, {value, target});
  return flat(*value);
}

void check_assignable(const ValuePtr& value, const Operand& source) {
  if (is_recorded(*value) ||
      (source.array() != nullptr && is_recorded(*value_of(*source.array())))) {
    fail<TraceError>(
        "assign: under fuse, or with values that a gradient is taken through, no items can be "
        "assigned. Build a new array, as with where(condition, new, old), or use x += y.");
  }
  check_real("assign", *value);
  if (source.array() != nullptr) check_real("assign", *value_of(*source.array()));
}

// The ids, with each duplicate but the last replaced by -1, so that the last write wins.
Array last_of_each(const Tensor& ids) {
  const Array order = argsort(ids);
  const Array sorted = gather(ids, order, 1, Coverage::complete);
  const Array last = where(not_equal(sorted, shift(sorted, -1, {.fill = -1})), sorted, -1);
  return scatter(last, order, ids, 1, Coverage::complete);
}

}  // namespace

void assign(const Array& target, const Operand& source) {
  const ValuePtr& value = value_of(target);
  check_assignable(value, source);
  check_writable("assign", *value);
  const Value to = flat(*value);
  const Value from = prepared_source(value, source);
  if (element_count(to) == 0) return;
  ++to.buffer->version;
  if (!MemoryRange(to).overlaps(MemoryRange(from))) return copy_into(to, from);
  const bool is_itself = to.memory().address() == from.memory().address() &&
                         to.shape == from.shape && to.strides == from.strides;
  if (!is_itself) copy_into(to, copied(from));
}

void detail::update(std::string_view op, const Array& target, const Array& source) {
  const ValuePtr& value = value_of(target);
  check_writable(op, *value);
  ValuePtr result = value_of(fitted(value, source));
  // This node makes each replay check the shapes again.
  if (is_tracing()) result = apply(kBroadcastLike, {result, value});
  overwrite(value, result);
}

// Applies the indices to an array of flat indices, which tells the elements to write for any kind
// of indexing.
void assign_at(const Array& target, const std::vector<Index>& indices, const Operand& source) {
  check_assignable(value_of(target), source);
  if (gives_view(target, indices)) return assign(index(target, indices), source);
  check_writable("assign", *value_of(target));
  // From 1, since an id that is out of range gives 0.
  const Array named = index(flat_index(target) + 1, indices) - 1;
  const Array values = full_like(named, 0, target.dtype());
  assign(values, source);
  engine_of(target.device()).raise_faults();  // Before anything is written.
  const Array origins = inverse_ids(last_of_each(as_vector(named)), target);
  assign(target,
         where(origins >= 0, gather(values, origins, values.ndim(), Coverage::any), target));
}

}  // namespace serrate
