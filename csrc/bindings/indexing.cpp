// Picking, joining, scanning and sorting.
#include "bindings/convert.hpp"
#include "graph/trace.hpp"
#include "ops/indexing/grouping.hpp"
#include "ops/indexing/selection.hpp"

namespace serrate::python {
namespace {

std::vector<Array> to_parts(Name op, py::handle given) {
  if (!is_list(given)) refuse(op, "a list or tuple of arrays", given);
  return to_arrays(op, py::reinterpret_borrow<py::object>(given));
}

std::optional<Operand> to_bound(py::handle given, Device device) {
  if (given.is_none()) return {};
  if (const auto number = try_scalar(given)) return *number;
  return to_ids("slice_segments", given, device);
}

// NumPy's rule, which libraries such as scikit-learn expect of any namespace that has a bincount.
std::int64_t bins_for(const Tensor& ids, std::int64_t least) {
  if (detail::is_tracing()) throw TraceError("bincount: under fuse it needs a count.");
  if (is_float(ids.dtype())) return least;  // bincount refuses them.
  const auto largest = max(astype(ids, DType::int64), {.empty = -1}).item<std::int64_t>();
  return std::max(std::min(largest, detail::kLargest - 1) + 1, least);
}

void bind_picking(py::module_& module) {
  define(
      module, "take",
      [](py::handle given, py::handle indices, py::handle axis, py::handle fill) {
        const Array x = to_array("take", given);
        const Array ids = to_ids("take", indices, x.device());
        const auto chosen = maybe(to_integer, "take", axis);
        if (!fill.is_none()) return run(take, x, ids, chosen, to_scalar("take", fill));
        return run([&] { return detail::typed_as(take(x, ids, chosen), x); });
      },
      "x"_a, "indices"_a, py::pos_only(), none("axis"), py::kw_only(), none("fill"),
      R"doc(The entries that integer ids name along an axis. Ragged ids give a Ragged.

With a `fill`, an id out of range gives that, or among segments an empty one, instead of an error.

>>> table = sr.asarray([[1, 2], [3, 4]])
>>> sr.take(table, sr.ragged([[1, 0], [1]]), axis=0).tolist()
[[[3, 4], [1, 2]], [[3, 4]]])doc");
  define(
      module, "take_along_axis",
      [](py::handle given, py::handle indices, py::handle axis, py::handle fill) {
        constexpr Name kOp = "take_along_axis";
        const Array x = to_array(kOp, given);
        return run(take_along_axis, x, to_ids(kOp, indices, x.device()), to_integer(kOp, axis),
                   maybe(to_scalar, kOp, fill));
      },
      "x"_a, "indices"_a, py::pos_only(), "axis"_a = -1, py::kw_only(), none("fill"),
      R"doc(For each id, the element at that index along `axis`.

On the ragged axis, ids count within the segment, and the result is ragged only if they are.
With a `fill`, an id out of range gives that instead of an error.

>>> sr.take_along_axis(sr.ragged([[5, 6, 7], [8]]), [[2], [0]], axis=1).tolist()
[[7], [8]])doc");
  define(
      module, "slice_segments",
      [](py::handle r, py::handle start, py::handle stop) {
        const Ragged x = to_ragged("slice_segments", r);
        const std::optional<Operand> first = to_bound(start, x.device());
        const std::optional<Operand> end = to_bound(stop, x.device());
        return run([&] { return detail::typed_as(slice_segments(x, first, end), x); });
      },
      "r"_a, none("start"), none("stop"),
      R"doc(Python's start:stop in each segment. A bound is an int, or a (B,) tensor.

>>> sr.slice_segments(sr.ragged([[1, 2, 3], [4, 5]]), [1, 0], -1).tolist()
[[2], [4]])doc");
  define(
      module, "concat",
      [](py::handle arrays, py::handle axis) {
        return run(concat, to_parts("concat", arrays), maybe(to_integer, "concat", axis));
      },
      "arrays"_a, py::pos_only(), "axis"_a = 0,
      R"doc(The arrays joined along an axis, or flattened if that is None.

Among batches, axis 0 joins them and axis 1 joins segment by segment. On a trailing axis, a dense
(B, 1, ...) is repeated for each row.

>>> sr.concat([sr.ragged([[1], []]), sr.ragged([[2], [3, 4]])], axis=1).tolist()
[[1, 2], [3, 4]])doc");
  define(
      module, "stack",
      [](py::handle arrays, py::handle axis) {
        return run(stack, to_parts("stack", arrays), to_integer("stack", axis));
      },
      "arrays"_a, py::pos_only(), "axis"_a = 0, "Arrays of one shape, joined along a new axis.");
}

RollingOp to_rolling_op(py::handle given) {
  constexpr std::array kNames = {"sum", "mean", "max", "min"};  // In the order of RollingOp.
  for (std::size_t i = 0; i < kNames.size() && py::isinstance<py::str>(given); ++i) {
    if (given.equal(py::str(kNames[i]))) return static_cast<RollingOp>(i);
  }
  throw ValueError("rolling: op must be 'sum', 'mean', 'max' or 'min', got " +
                   py::repr(given).cast<std::string>() + ".");
}

void bind_scans(py::module_& module) {
  const auto cumulative = [&](const char* op, decltype(&cumulative_sum) scan, const char* doc) {
    const auto function = [op, scan](py::handle x, py::handle axis, py::handle dtype,
                                     bool include_initial, bool reverse) {
      const std::optional<DType> wanted = maybe(to_dtype, op, dtype);
      return run(scan, to_array_for(op, x, wanted),
                 ScanOptions{maybe(to_integer, op, axis), reverse, wanted, include_initial});
    };
    define(module, op, function, "x"_a, py::pos_only(), none("axis"), py::kw_only(), none("dtype"),
           "include_initial"_a = false, "reverse"_a = false, doc);
  };
  cumulative("cumulative_sum", cumulative_sum, R"doc(The running sum along an axis.

>>> sr.cumulative_sum(sr.ragged([[1, 2, 3], [4]]), axis=1, reverse=True).tolist()
[[6, 5, 3], [4]])doc");
  cumulative("cumulative_prod", cumulative_prod, "The running product along an axis.");
  const auto running = [&](const char* op, decltype(&logcumsumexp) scan, const char* doc) {
    const auto function = [op, scan](py::handle x, py::handle axis, bool reverse) {
      return run(scan, to_array(op, x), ScanOptions{maybe(to_integer, op, axis), reverse});
    };
    define(module, op, function, "x"_a, py::pos_only(), none("axis"), py::kw_only(),
           "reverse"_a = false, doc);
  };
  running("cumulative_max", cumulative_max, R"doc(The running maximum along an axis. NaN propagates.

>>> sr.cumulative_max(sr.ragged([[2, 1, 3], [0]]), axis=1).tolist()
[[2, 2, 3], [0]])doc");
  running("cumulative_min", cumulative_min, "The running minimum along an axis. NaN propagates.");
  running("logcumsumexp", logcumsumexp, "log(cumulative_sum(exp(x))), without overflow.");
  define(
      module, "rolling",
      [](py::handle x, py::handle size, py::handle op, py::handle axis) {
        constexpr Name kOp = "rolling";
        return run(rolling, to_array(kOp, x), to_integer(kOp, size), to_rolling_op(op),
                   RollingOptions{maybe(to_integer, kOp, axis)});
      },
      "x"_a, py::pos_only(), "size"_a, "op"_a, py::kw_only(), none("axis"),
      R"doc(The "sum", "mean", "max" or "min" of the last `size` rows, or fewer at the start.

>>> sr.rolling(sr.ragged([[1, 2, 3, 4], [5]]), 2, "sum", axis=1).tolist()
[[1, 3, 5, 7], [5]])doc");
  define(
      module, "linear_scan",
      [](py::handle x, py::handle decay, py::handle axis, bool reverse) {
        constexpr Name kOp = "linear_scan";
        const py::tuple both = Meeting(kOp, Use::promote, py::make_tuple(x, decay)).operands;
        return run(linear_scan, to_array(kOp, both[0]), to_operand(kOp, both[1]),
                   ScanOptions{maybe(to_integer, kOp, axis), reverse});
      },
      "x"_a, py::pos_only(), "decay"_a, none("axis"), py::kw_only(), "reverse"_a = false,
      R"doc(y[t] = x[t] + decay[t] * y[t - 1], from y[0] = x[0]; in reverse, from the end.

>>> sr.linear_scan(sr.ragged([[4.0, 1.0, 1.0], [2.0]]), 0.5, axis=1).tolist()
[[4.0, 3.0, 2.5], [2.0]])doc");
  define(
      module, "shift",
      [](py::handle x, py::handle n, py::handle axis, py::handle fill) {
        return run(shift, to_array("shift", x), to_integer("shift", n),
                   ShiftOptions{maybe(to_integer, "shift", axis), to_scalar("shift", fill)});
      },
      "x"_a, py::pos_only(), "n"_a, none("axis"), py::kw_only(), "fill"_a = 0,
      R"doc(y[t] = x[t - n] along an axis, or `fill` where there is none.

>>> sr.shift(sr.ragged([[1, 2, 3], [4]]), 1, axis=1).tolist()
[[0, 1, 2], [0]])doc");
}

void bind_sorting(py::module_& module) {
  const auto sorting = [&](const char* op, decltype(&sort) order, const char* doc) {
    const auto function = [op, order](py::handle x, py::handle axis, bool descending,
                                      bool /*stable*/) {
      return run(order, to_array(op, x), SortOptions{to_integer(op, axis), descending});
    };
    define(module, op, function, "x"_a, py::pos_only(), "axis"_a = -1, py::kw_only(),
           "descending"_a = false, "stable"_a = true, doc);
  };
  sorting("sort", sort, "x sorted along an axis: always stably, with NaN as the largest.");
  sorting("argsort", argsort, "The indices that `sort` takes its elements from.");
  define(
      module, "top_k",
      [](py::handle given, py::handle k, py::handle axis, bool largest) {
        const Array x = to_array("top_k", given);
        const std::int64_t count = to_integer("top_k", k);
        const TopKOptions options = {to_integer("top_k", axis), largest};
        return run_for_tuple([&] {
          const TopK<Array> best = top_k(x, count, options);
          return std::array{best.values, best.indices};
        });
      },
      "x"_a, py::pos_only(), "k"_a, "axis"_a = -1, py::kw_only(), "largest"_a = true,
      R"doc((values, indices) of the best k along an axis, or of all if there are fewer, best first.

>>> values, indices = sr.top_k(sr.ragged([[1, 9, 5], [4]]), 2, axis=1)
>>> values.tolist(), indices.tolist()
([[9, 5], [4]], [[1, 2], [0]]))doc");

  define(
      module, "bincount",
      [](py::handle given, py::handle count, py::handle weights, py::handle minlength) {
        constexpr Name kOp = "bincount";
        const std::optional<Tensor> rows = maybe(to_tensor, kOp, weights);
        const Tensor ids =
            to_tensor(kOp, wrap(to_ids(kOp, given, rows ? rows->device() : Device{})));
        const std::optional<std::int64_t> bins = maybe(to_integer, kOp, count);
        const std::int64_t least = maybe(to_integer, kOp, minlength).value_or(0);
        if (bins && least != 0) throw ValueError("bincount: give a count or minlength, not both.");
        return run([&] {
          const std::int64_t size = bins ? *bins : bins_for(ids, least);
          return rows ? bincount(ids, size, *rows) : bincount(ids, size);
        });
      },
      "ids"_a, none("count"), py::kw_only(), none("weights"), "minlength"_a = 0,
      R"doc(How often each id in [0, count) occurs, or the sums of the rows of `weights` by their ids.

With no count it reads the largest id, which `fuse` cannot, and gives at least `minlength` bins, as in NumPy.

>>> sr.bincount([2, 0, 2], 4).tolist()
[1, 0, 2, 0]
>>> sr.bincount([2, 0, 2], 3, weights=sr.asarray([1.0, 2.0, 4.0])).tolist()
[2.0, 0.0, 5.0])doc");

  // What serrate.Grouping is made of.
  module.def("_group_by_keys", [](py::handle given) {
    const Tensor keys = to_tensor("group_by", wrap(to_ids("group_by", given, {})));
    return run_for_tuple([&] {
      const Grouping by = group_by(keys);
      return std::array<Array, 2>{by.order(), by.keys()};
    });
  });
  module.def("_group_numbers",
             [](py::handle order) { return run(detail::group_numbers, to_ragged("keys", order)); });
  module.def("_group_by", [](py::handle ids, py::handle count) {
    const Tensor keys = to_tensor("group_by", wrap(to_ids("group_by", ids, {})));
    const std::int64_t groups = to_integer("group_by", count);
    return run([&] { return group_by(keys, groups).order(); });
  });
  module.def("_group", [](py::handle order, py::handle x) {
    return run(detail::group_rows, to_ragged("group", order), to_tensor("group", x));
  });
  module.def("_ungroup", [](py::handle order, py::handle r) {
    return run(detail::ungroup_rows, to_ragged("ungroup", order), to_ragged("ungroup", r));
  });
}

}  // namespace

void bind_indexing(py::module_& module) {
  bind_picking(module);
  bind_scans(module);
  bind_sorting(module);
}

}  // namespace serrate::python
