// nonzero and count_nonzero.
#include "core/message.hpp"
#include "ops/index_math.hpp"
#include "ops/indexing/selection.hpp"
#include "serrate/math.hpp"
#include "serrate/searching.hpp"

namespace serrate {

using namespace detail;

Array count_nonzero(const Array& x, const Axes& axis, bool keepdims) {
  checked_axes("count_nonzero", axis, x.ndim());
  return sum(converted(x, DType::boolean), {.axis = axis, .keepdims = keepdims});
}

std::vector<Tensor> nonzero(const Tensor& x) {
  if (x.ndim() == 0) fail<ValueError>("nonzero: needs at least one axis, got shape ().");
  Array rest = true_indices(converted(x, DType::boolean));
  std::vector<Tensor> indices;
  for (int axis = x.ndim() - 1; axis > 0; --axis) {
    const Array size = size_along(x, only(axis));
    indices.insert(indices.begin(), rest % size);
    rest = floor_divide(rest, size);
  }
  indices.insert(indices.begin(), rest);
  return indices;
}

}  // namespace serrate
