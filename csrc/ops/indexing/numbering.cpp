#include "ops/indexing/numbering.hpp"

#include <optional>
#include <utility>

#include "core/message.hpp"
#include "graph/memory.hpp"
#include "graph/results.hpp"
#include "ops/internal.hpp"
#include "program/grouper.hpp"
#include "serrate/creation.hpp"
#include "serrate/searching.hpp"

namespace serrate::detail {
namespace {

std::optional<Numbering> number_by_hashing(const Tensor& given) {
  Grouper* const grouper = engine_of(given.device()).grouper();
  const std::int64_t rows = element_count(*value_of(given));
  if (grouper == nullptr || rows == 0) return {};
  const Value keys = contiguous(*value_of(converted(given, compute_type(given.dtype()))));
  const Tensor ids = empty({rows}, DType::int32, keys.device);
  const std::optional<DistinctKeys> found =
      grouper->number({keys.dtype, keys.memory(), value_of(ids)->memory(), rows});
  if (!found) return {};
  Value distinct = spec({found->count}, keys.dtype, keys.device);
  distinct.buffer = found->keys;
  return Numbering{ids, converted(Array(share(std::move(distinct))), given.dtype())};
}

Numbering number_by_sorting(const Tensor& keys) {
  const Unique<Tensor> unique = unique_all(keys);
  return {converted(unique.inverse_indices, DType::int32), unique.values};
}

// (keys): the tuple of a Numbering.
constexpr Primitive kNumberKeys{
    .name = "group_by",
    .role = Role::opaque,
    .infer =
        [](const Call& call) {
          const Value& keys = call.input(0);
          if (keys.shape[0] > kMaxNumberedKeys) {
            fail<ValueError>("group_by: without a count, can group up to ", kMaxNumberedKeys,
                             " keys, got ", keys.shape[0], ".");
          }
          return tuple_value(
              {spec_like(keys, DType::int32), spec({kUnknown}, keys.dtype, keys.device)});
        },
    .run =
        [](const Call& call, Value& result) {
          const Tensor keys = Array(call.inputs[0]);
          const std::optional<Numbering> hashed = number_by_hashing(keys);
          const Numbering numbering = hashed ? *hashed : number_by_sorting(keys);
          Value distinct = *value_of(numbering.keys);
          distinct.access = Mutability::sealed;  // They must go on naming their groups.
          result = tuple_value({*value_of(numbering.ids), std::move(distinct)});
        },
    .data_dependent = true,
    .stops_gradient = true,
};

}  // namespace

Numbering number_keys(const Tensor& keys) {
  const Inputs results = apply_for_results(kNumberKeys, {value_of(keys)});
  return {Array(results[0]), Array(results[1])};
}

}  // namespace serrate::detail
