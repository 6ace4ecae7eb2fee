#include "ops/indexing/scatter_add.hpp"

#include <algorithm>
#include <utility>

#include "core/message.hpp"
#include "graph/memory.hpp"
#include "graph/trace.hpp"
#include "ops/index_math.hpp"
#include "ops/indexing/gather.hpp"
#include "serrate/creation.hpp"
#include "serrate/math.hpp"
#include "serrate/packing.hpp"

namespace serrate::detail {
namespace {

std::int64_t count_in(const Value& scalar) { return static_cast<std::int64_t>(scalar.bits); }

void check_summable(std::int64_t rows) {
  if (rows > kMaxSortedRows) {
    fail<ValueError>("scatter: can sum up to ", kMaxSortedRows, " rows by their ids, got ", rows,
                     ".");
  }
}

struct AddAttrs {
  std::optional<Indexer> indexer;  // Without one, the ids are not bounds-checked.
  SERRATE_ATTRS(indexer)
};

// (values, ids, count), AddAttrs: a ScatterAddLaunch.
constexpr Primitive kAddElements{
    .name = "scatter",
    .role = Role::opaque,
    .infer =
        [](const Call& call) {
          return spec({count_in(call.input(2))}, call.input(0).dtype, call.input(0).device);
        },
    .run =
        [](const Call& call, Value& result) {
          const std::int64_t rows = element_count(call.input(1));
          check_summable(rows);
          if (rows == 0) {
            result = *value_of(full_like(Array(share(result)), 0));
            return;
          }
          const Value values = contiguous(call.input(0));
          const Value ids = contiguous(call.input(1));
          allocate(result);
          engine_of(result.device)
              .run(ScatterAddLaunch{values.dtype, ids.dtype, values.memory(), ids.memory(),
                                    result.memory(), rows, result.shape[0],
                                    call.attrs.as<AddAttrs>().indexer});
        },
};

// Rows are summed in slots. Usually an id is its own slot. But if the ids are sparse, there is a
// slot for each of them, and the rows of one id share that of their leader.
bool are_sparse(const Value& ids, std::int64_t count) {
  constexpr std::int64_t kMinCountPerId = 4;
  return element_count(ids) < count / kMinCountPerId;
}

// (ids, count): the number of slots, as a scalar.
constexpr Primitive kSlotCount{
    .name = "size",
    .role = Role::view,
    .infer =
        [](const Call& call) {
          const std::int64_t ids = element_count(call.input(0));
          const std::int64_t count = count_in(call.input(1));
          if (ids == kUnknown || count == kUnknown) return *integer(kUnknown);
          // Never 1 by chance: the fuser would take that for a size that broadcasts.
          return *integer(are_sparse(call.input(0), count) ? std::max<std::int64_t>(ids, 2)
                                                           : count);
        },
    .shape_only = 0,
};

// (ids, count): the slot of each id.
constexpr Primitive kSlots{
    .name = "scatter",
    .role = Role::opaque,
    .infer = [](const Call& call) { return spec_like(call.input(0), DType::int64); },
    .run =
        [](const Call& call, Value& result) {
          const Value ids = contiguous(call.input(0));
          const std::int64_t rows = element_count(ids);
          const std::int64_t count = count_in(call.input(1));
          if (rows == 0 || !are_sparse(ids, count)) {
            result = ids;
            return;
          }
          check_summable(rows);
          allocate(result);
          engine_of(ids.device).run(LeaderLaunch{ids.memory(), result.memory(), rows, count});
        },
};

// (ids, slots): the ids of the leaders, and -1 for the other rows.
constexpr Primitive kLeaderIds = inlined([](const Call& call) {
  const Array slots(call.inputs[1]);
  return where(equal(slots, flat_index(slots)), Array(call.inputs[0]), -1);
});

// (sums, ids, slots, count): the slots' sums at their ids, and zeros elsewhere.
constexpr Primitive kFromSlots{
    .name = "scatter",
    .role = Role::opaque,
    .infer =
        [](const Call& call) {
          Dims shape = call.input(0).shape;
          shape[0] = count_in(call.input(3));
          return spec(shape, call.input(0).dtype, call.input(0).device);
        },
    .run =
        [](const Call& call, Value& result) {
          const Value sums = contiguous(call.input(0));
          if (!are_sparse(call.input(1), result.shape[0])) {
            result = sums;
            return;
          }
          result = *value_of(full_like(Array(share(result)), 0));
          const std::int64_t rows = element_count(call.input(1));
          if (rows == 0 || element_count(sums) == 0) return;
          const Value ids = contiguous(
              *apply(kLeaderIds, {share(flat(call.input(1))), share(flat(call.input(2)))}));
          const std::int64_t width = element_count(sums) / sums.shape[0];
          engine_of(result.device)
              .run(ScatterLaunch{.to = result.memory(),
                                 .ids = ids.memory(),
                                 .kind = ScatterIds::distinct,
                                 .count = rows,
                                 .element_size = size_of(result.dtype),
                                 .from = sums.memory(),
                                 .from_stride = width,
                                 .picked = {{result.shape[0], width}},
                                 .inner = {{width, 1, 1}}});
        },
};

// Permutes the rows of a traced batch by `order`, which has no negative ids. If the batch is a
// broadcast of smaller values, this gathers those instead, so that the batch is never stored.
Array in_order(const Array& x, const Ragged& batch, const Ragged& order) {
  if (x.ndim() < batch.ndim()) return x;
  if (!x.is_ragged()) {  // It has a row for each segment, or one for all.
    const Array segments = call(kLookup, {value_of(segment_ids(batch)), value_of(order)});
    return gather(x, where(segments < size_along(x, kBatchAxis), segments, 0), 2, Coverage::any);
  }
  const std::shared_ptr<Graph> graph = graph_of(*value_of(x));
  if (!graph || x.ndim() == 2 || !is_made_of_smaller(*graph, value_of(x)->node)) {
    return gather(x, order, 2, Coverage::distinct);
  }
  const Node producer = graph->nodes[value_of(x)->node];
  Inputs inputs;
  for (const int input : producer.inputs) {
    const Array each(graph->examples[input]);
    const bool is_like = std::ssize(inputs) == producer.op->shape_only;
    inputs.push_back(
        value_of(is_like ? blank_batch(order.segments(), each, 2) : in_order(each, batch, order)));
  }
  return call(*producer.op, inputs, producer.attrs);
}

// The ids that a user gave, if `ids` is just their check against a scalar, which is then the count.
// The kernel can check them as it goes, and save a pass.
std::pair<Array, AddAttrs> before_check(const Array& ids) {
  const std::shared_ptr<Graph> graph = graph_of(*value_of(ids));
  if (!graph) return {ids, {}};
  const Node& producer = graph->nodes[value_of(ids)->node];
  if (producer.op != &kCheck) return {ids, {}};
  const ValuePtr given = graph->examples[producer.inputs[0]];
  const bool has_kernel = given->dtype == DType::int32 || given->dtype == DType::int64;
  if (!has_kernel || given->form == Form::scalar ||
      graph->examples[producer.inputs[1]]->form != Form::scalar) {
    return {ids, {}};
  }
  return {Array(given), {producer.attrs.as<CheckAttrs>().indexer}};
}

}  // namespace

std::optional<Array> add_elements(const Array& values, const Array& ids, const Array& count) {
  const DType dtype = values.dtype();
  if (dtype == DType::float64 && values.device() != serrate::cpu()) return {};
  const Array wide = converted(values, is_float(dtype) ? compute_type(dtype) : DType::int64);
  const auto [given, attrs] = before_check(ids);
  const Array sums = call(kAddElements, {value_of(wide), value_of(given), value_of(count)}, attrs);
  return is_float(dtype) ? from_accumulator(sums, dtype) : sums;
}

Array add_rows(const Array& rows, const Array& ids, const Array& count) {
  const Array slots = call(kSlots, {value_of(ids), value_of(count)});
  const Ragged order = ids_by_row(slots, call(kSlotCount, {value_of(ids), value_of(count)}));
  const Array grouped = ids.is_ragged() && ids.ndim() == 2
                            ? in_order(rows, rows, order)
                            : gather(rows, order, ids.ndim(), Coverage::distinct);
  const Array sums = sum(grouped, {.axis = 1});
  return call(kFromSlots, {value_of(sums), value_of(ids), value_of(slots), value_of(count)});
}

}  // namespace serrate::detail
