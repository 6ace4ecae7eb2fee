// Sorts rows into groups by their ids.
#include "ops/indexing/grouping.hpp"

#include <limits>

#include "core/message.hpp"
#include "graph/memory.hpp"
#include "graph/results.hpp"
#include "graph/segments.hpp"
#include "graph/trace.hpp"
#include "ops/index_math.hpp"
#include "ops/indexing/numbering.hpp"
#include "ops/indexing/scatter_add.hpp"
#include "ops/indexing/selection.hpp"
#include "program/grouper.hpp"
#include "serrate/creation.hpp"
#include "serrate/sorting.hpp"

namespace serrate {

using namespace detail;

namespace {

// Narrow keys halve what a sort moves. A negative id becomes the largest key.
DType key_dtype(std::int64_t count) {
  return count < std::numeric_limits<std::uint32_t>::max() ? DType::uint32 : DType::uint64;
}

Ragged group_now(const Array& ids, std::int64_t count) {
  const DType dtype = key_dtype(count);
  const bool has_same_bits = size_of(ids.dtype()) == size_of(dtype);
  const Value keys = contiguous(*value_of(has_same_bits ? ids : converted(ids, dtype)));
  const std::int64_t size = element_count(keys);
  if (size > kMaxSortedRows) {
    fail<ValueError>("group_by: can sort up to ", kMaxSortedRows, " elements along an axis, got ",
                     size, ".");
  }
  const Tensor order = empty({size}, DType::int64, keys.device);
  const Tensor sizes = (size > 0 ? empty : zeros)({count}, DType::int64, keys.device);
  if (size > 0) {
    engine_of(keys.device)
        .run(SortLaunch{{nullptr, 1, size},
                        dtype,
                        false,
                        keys.memory(),
                        value_of(order)->memory(),
                        value_of(sizes)->memory(),
                        count});
  }
  const Segments segments = Segments::from_lengths(sizes);
  return {index(order, {Slice{.stop = segments.total()}}), segments};
}

struct GroupByAttrs {
  bool all_ids_valid;  // Whether no id is negative, so that the result's total is known.
  SERRATE_ATTRS(all_ids_valid)
};

// (ids, count), GroupByAttrs: ids_by_row.
constexpr Primitive kGroupBy{
    .name = "group_by",
    .role = Role::opaque,
    .infer =
        [](const Call& call) {
          const Device device = call.input(0).device;
          const auto count = static_cast<std::int64_t>(call.input(1).bits);
          const std::int64_t total =
              call.attrs.as<GroupByAttrs>().all_ids_valid ? element_count(call.input(0)) : kUnknown;
          return spec({count, kRagged}, DType::int64, device,
                      unknown_segment_table(device, count, total));
        },
    .run =
        [](const Call& call, Value& result) {
          result = *value_of(group_now(Array(call.inputs[0]), result.shape[0]));
          result.access = Mutability::sealed;  // Kernels use these ids with no bounds check.
        },
    .data_dependent = true,
};

struct GroupKeyAttrs {
  DType dtype;
  SERRATE_ATTRS(dtype)
};

// (ids, count), GroupKeyAttrs: the bounds-checked ids, as sort keys.
constexpr Primitive kGroupKeys = inlined([](const Call& call) {
  return converted(checked(Indexer::group_by, Array(call.inputs[0]), Array(call.inputs[1])),
                   call.attrs.as<GroupKeyAttrs>().dtype);
});

// (rows or a batch, order). It throws unless the rows match the groups.
constexpr Primitive kFitsGroups{
    .name = "guard",
    .role = Role::view,
    .infer =
        [](const Call& call) {
          const Value& x = call.input(0);
          const SegmentTables& groups = call.input(1).segments;
          common_device(x.is_ragged() ? "ungroup" : "group", call.inputs);
          if (x.ragged_axes() > 1) {
            fail<ValueError>("ungroup: takes one ragged axis, got shape ", format_shape(x.shape),
                             ".");
          } else if (x.is_ragged()) {
            check_same_lengths("ungroup: a batch and its groups", x.segments, groups);
          } else if (x.rank() == 0 || differ(x.shape[0], groups->total)) {
            fail<ValueError>("group: needs a row for each of ", groups->total, " ids, got shape ",
                             format_shape(x.shape), ".");
          }
          return verdict(true);
        },
};

// The groups of a real vector, if its engine has a faster way than a gather.
std::optional<Ragged> gather_groups(const Value& order, const Value& x) {
  check_real("group", x);
  check_real("group", order);
  Grouper* const grouper = engine_of(x.device).grouper();
  if (grouper == nullptr || x.rank() != 1 || x.strides[0] != 1) return {};
  GroupGatherLaunch launch = {
      .rows = x.shape[0], .groups = order.shape[0], .element_size = size_of(x.dtype)};
  if (!grouper->suits(launch)) return {};
  const Value rows = contiguous(order);
  Value result = spec(order.shape, x.dtype, x.device, order.segments);
  allocate(result);
  launch.from = x.memory();
  launch.order = rows.memory();
  launch.offsets = {order.segments->offsets.get()};
  launch.to = result.memory();
  grouper->gather(launch);
  return Ragged(Array(share(std::move(result))));
}

// (rows, count).
constexpr Primitive kBlankGroups{
    .name = "blank",
    .role = Role::view,
    .infer =
        [](const Call& call) {
          Dims shape = call.input(0).shape;
          shape[0] = static_cast<std::int64_t>(call.input(1).bits);
          return spec(shape, call.input(0).dtype, call.input(0).device);
        },
    .shape_only = 0,
};

}  // namespace

void detail::check_id_vector(std::string_view op, const Tensor& ids, std::int64_t count) {
  check_ids(op, ids);
  if (count < 0) fail<ValueError>(op, ": the count must not be negative, got ", count, ".");
  if (ids.ndim() != 1) {
    fail<ValueError>(op, ": the ids must be a vector, got shape ",
                     format_shape(value_of(ids)->shape), ".");
  }
}

Array detail::blank_groups(const Array& rows, const Array& count) {
  return call(kBlankGroups, {value_of(rows), value_of(count)});
}

Tensor detail::group_numbers(const Ragged& order) {
  const std::shared_ptr<Graph> graph = graph_of(*value_of(order));
  const Node producer = graph && is_tracing() ? graph->nodes[value_of(order)->node] : Node{};
  if (producer.op != &kGroupBy) return flat_index(blank_axes(order, 0, 1));
  // The count alone says how many there are, so that nothing is sorted for this.
  return flat_index(blank_groups(Array(graph->examples[producer.inputs[0]]),
                                 Array(graph->examples[producer.inputs[1]])));
}

Ragged detail::ids_by_row(const Array& ids, const Array& count) {
  return call(kGroupBy, {value_of(ids), value_of(count)}, GroupByAttrs{.all_ids_valid = false});
}

std::optional<Array> detail::sum_without_grouping(const Array& batch) {
  const std::shared_ptr<Graph> graph = graph_of(*value_of(batch));
  if (!graph) return {};
  const Node& lookup = graph->nodes[value_of(batch)->node];
  if (lookup.op != &kLookup) return {};
  const Node& grouping = graph->nodes[lookup.inputs[1]];
  if (grouping.op != &kGroupBy || !grouping.attrs.as<GroupByAttrs>().all_ids_valid) return {};
  // The keys are a cast of the checked ids, or else the ids of a Numbering.
  const Node& keys = graph->nodes[grouping.inputs[0]];
  if (keys.op != &kCast && keys.op != &kResult) return {};
  const Array values(graph->examples[lookup.inputs[0]]);
  const Array ids(graph->examples[keys.op == &kCast ? keys.inputs[0] : grouping.inputs[0]]);
  const Array count(graph->examples[grouping.inputs[1]]);
  return add_elements(values, ids, count);
}

Grouping group_by(const Tensor& ids, std::int64_t count) {
  check_id_vector("group_by", ids, count);
  const Array keys =
      call(kGroupKeys, {value_of(ids), integer(count)}, GroupKeyAttrs{key_dtype(count)});
  return Grouping(
      call(kGroupBy, {value_of(keys), integer(count)}, GroupByAttrs{.all_ids_valid = true}));
}

Grouping group_by(const Tensor& keys) {
  check_id_vector("group_by", keys);
  const auto [ids, distinct] = number_keys(keys);
  const Array count = size_along(distinct, only(0));
  return Grouping(
      call(kGroupBy, {value_of(ids), value_of(count)}, GroupByAttrs{.all_ids_valid = true}),
      distinct);
}

Ragged detail::group_rows(const Ragged& order, const Tensor& x) {
  apply(kFitsGroups, {value_of(x), value_of(order)});
  check_rank("group", x.ndim() + 1);
  if (!is_recorded(*value_of(x))) {
    if (std::optional<Ragged> groups = gather_groups(*value_of(order), *value_of(x)))
      return *groups;
  }
  return gather(x, order, 1, Coverage::complete);
}

Tensor detail::ungroup_rows(const Ragged& order, const Ragged& x) {
  apply(kFitsGroups, {value_of(x), value_of(order)});
  return scatter(x, order, x.values(), 1, Coverage::complete);
}

Tensor Grouping::keys() const { return keys_ ? *keys_ : group_numbers(order_); }
Ragged Grouping::group(const Tensor& x) const { return group_rows(order_, x); }
Tensor Grouping::ungroup(const Ragged& x) const { return ungroup_rows(order_, x); }

}  // namespace serrate
