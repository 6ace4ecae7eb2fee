// top_k.
#include "core/message.hpp"
#include "ops/index_math.hpp"
#include "ops/indexing/selection.hpp"
#include "serrate/creation.hpp"
#include "serrate/sorting.hpp"

namespace serrate {

using namespace detail;

TopK<Array> top_k(const Array& x, std::int64_t k, const TopKOptions& options) {
  if (k < 0) fail<ValueError>("top_k: k must not be negative, got ", k, ".");
  const int axis = single_axis("top_k", x, options.axis);
  std::vector<Index> best(axis, Slice{});
  best.emplace_back(Slice{.stop = k});
  Array indices = index(argsort(x, {.axis = axis, .descending = options.largest}), best);
  if (!x.is_ragged() || axis > 1) indices = copy(indices);  // A view would keep the whole order.
  return {take_unchecked(x, indices, axis, Coverage::distinct), indices};
}

}  // namespace serrate
