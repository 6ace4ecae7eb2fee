// Segments, Ragged and packing.
#include <limits>

#include "bindings/convert.hpp"
#include "core/message.hpp"
#include "graph/trace.hpp"

namespace serrate::python {
namespace {

using detail::fail;

PackOptions pack_options(Name op, py::handle max_length, py::handle side, Scalar fill = 0) {
  return {maybe(to_integer, op, max_length), fill, to_side(op, side)};
}

// Numbers that are not yet a tensor are constants of a trace, so their sizes are known in it.
py::object build_segments(Segments (*build)(const Tensor&), py::handle numbers, py::handle device) {
  const auto target = maybe(to_device, "Segments", device);
  if (py::isinstance<Segments>(numbers)) refuse("Segments", "integers", numbers);
  if (py::isinstance<Ragged>(numbers)) {
    fail<TypeError>(
        "Segments: takes one vector, got a Ragged. Nest one axis at a time, as in "
        "lengths.with_flat_values(Ragged.from_lengths(values, lengths.flat_values)).");
  }
  const Tensor given = to_tensor("Segments", helper("serrate._convert", "integers")(numbers));
  std::optional<detail::Untraced> untraced;
  if (!py::isinstance<Array>(numbers) && value_of(given)->trace == 0) untraced.emplace();
  return run([&] { return build(given).to(target.value_or(given.device())); });
}

void bind_segments(py::class_<Segments>& segments) {
  def_static_with_signature(
      segments, "from_lengths",
      [](py::handle lengths, py::handle device) {
        if (!py::isinstance<Segments>(lengths)) {
          return build_segments(Segments::from_lengths, lengths, device);
        }
        const auto given = lengths.cast<Segments>();
        return run(&Segments::to, given,
                   maybe(to_device, "Segments", device).value_or(given.device()));
      },
      "lengths"_a, "device"_a = py::none(), "Segments with these lengths.");
  def_static_with_signature(
      segments, "from_offsets",
      [](py::handle offsets, py::handle device) {
        return build_segments(Segments::from_offsets, offsets, device);
      },
      "offsets"_a, "device"_a = py::none(), "Segments between offsets that rise from 0.");
  segments
      .def_property_readonly(
          "offsets", [](const Segments& self) { return wrap(self.offsets()); },
          "Where each segment starts, then the total: a read-only int64 tensor.")
      .def_property_readonly(
          "lengths", [](const Segments& self) { return run(&Segments::lengths, self); },
          "Each segment's number of rows: a read-only int64 tensor.");
  def_with_signature(
      segments, "cu_seqlens", [](const Segments& self) { return run(&Segments::cu_seqlens, self); },
      "The offsets as int32, which variable-length attention kernels take.");
  segments.def_property_readonly("total", &Segments::total, "The number of rows.")
      .def_property_readonly("max_length", &Segments::max_length,
                             "The largest length, or 0 if there is none.")
      .def_property_readonly(
          "device", [](const Segments& self) { return wrap(self.device()); },
          "Where the offsets are.");
  def_with_signature(
      segments, "to",
      [](const Segments& self, py::handle device) {
        return run(&Segments::to, self, to_device("to", device));
      },
      "device"_a, "The same segments on `device`.");
  segments.def("__len__", &Segments::size)
      .def(
          "__eq__",
          [](const Segments& self, const Segments& other) {
            return without_gil([&] { return self == other; });
          },
          py::is_operator())
      .def("__hash__",
           [](const Segments& self) {
             return py::hash(py::make_tuple(self.size(), self.total(), self.max_length()));
           })
      .def("__repr__",
           [](py::handle self) { return helper("serrate._format", "show_segments")(self); });
}

Ragged make_ragged(py::handle values, py::handle lengths) {
  const Array rows = to_array("Ragged", values);
  const Segments segments = to_segments(lengths);
  return without_gil([&] { return Ragged(rows, segments); });
}

py::object ragged_from_padded(py::handle padded, py::handle lengths, py::handle mask,
                              py::handle side) {
  constexpr Name kOp = "from_padded";
  if (lengths.is_none() == mask.is_none()) {
    fail<ValueError>("from_padded: needs either lengths or mask=, got ",
                     mask.is_none() ? "neither." : "both.");
  }
  const Tensor source = to_tensor(kOp, padded);
  const Side padding = to_side(kOp, side);
  if (!mask.is_none()) {
    const Tensor present = to_tensor(kOp, mask);
    return run([&] { return from_padded(source, present); });
  }
  const Segments segments = to_segments(lengths);
  return run([&] { return from_padded(source, segments, padding); });
}

py::object ragged_to_padded(const Ragged& batch, py::handle fill, py::handle max_length,
                            py::handle side, py::handle mask) {
  constexpr Name kOp = "to_padded";
  const Ragged x = batch;
  const PackOptions options = pack_options(kOp, max_length, side, to_scalar(kOp, fill));
  if (mask.is_none()) return run([&] { return to_padded(x, options); });
  const Tensor present = to_tensor(kOp, mask);
  if (options.max_length.value_or(-1) != -1 && options.max_length != present.size(-1)) {
    fail<ValueError>("to_padded: the mask sets the length to ", present.size(-1),
                     ", but max_length is ", options.max_length.value_or(0), ".");
  }
  return run([&] { return to_padded(x, present, options.fill); });
}

// Python ends `x.name += y` by assigning the view that it has written to. Only that is let through.
template <class Get>
void def_view(py::class_<Ragged, Array>& ragged, const char* name, Get get, const char* doc) {
  const auto set = [name, get](const Ragged& x, py::handle given) {
    if (py::isinstance<Array>(given)) {
      const detail::ValuePtr ours = value_of(get(x));
      const detail::ValuePtr theirs = value_of(given.cast<Array>());
      if (detail::memory_id(*ours) == detail::memory_id(*theirs) &&
          ours->offset == theirs->offset && ours->shape == theirs->shape &&
          ours->strides == theirs->strides && ours->segments == theirs->segments) {
        return;
      }
    }
    throw py::attribute_error(detail::message("a Ragged's ", name,
                                              " cannot be replaced: call with_", name,
                                              ", or write to x.", name, "[...]."));
  };
  ragged.def_property(name, [get](const Ragged& x) { return wrap(get(x)); }, set, doc);
}

void bind_ragged_class(py::class_<Ragged, Array>& ragged) {
  // `__new__` builds it, so that there is never a Ragged without a value.
  ragged.attr("__new__") =
      py::cpp_function([](py::handle, py::handle values,
                          py::handle segments) { return make_ragged(values, segments); },
                       "cls"_a, "values"_a, "segments"_a);
  ragged.attr("__init__") = helper("builtins", "object").attr("__init__");
  def_static_with_signature(ragged, "from_lengths", make_ragged, "values"_a, "lengths"_a,
                            "A batch over `values`, which are not copied.");
  def_static_with_signature(
      ragged, "from_offsets",
      [](py::handle values, py::handle offsets) {
        return make_ragged(values, build_segments(Segments::from_offsets, offsets, py::none()));
      },
      "values"_a, "offsets"_a, "A batch over `values`, which are not copied.");
  def_static_with_signature(ragged, "from_padded", ragged_from_padded, "padded"_a,
                            "lengths"_a = py::none(), py::kw_only(), "mask"_a = py::none(),
                            "side"_a = "right",
                            R"doc(The rows of (B, L, ...) that lengths, or a (B, L) mask, pick out.

`side` is where the padding is.

>>> sr.Ragged.from_padded([[1, 2], [0, 3]], [2, 1], side="left").tolist()
[[1, 2], [3]])doc");
  def_static_with_signature(
      ragged, "from_arrow",
      [](py::handle a, py::handle nulls, py::handle fill, py::handle fields) {
        return helper("serrate._arrow", "from_arrow")(a, nulls, fill, fields);
      },
      "a"_a, "nulls"_a = "raise", py::kw_only(), "fill"_a = py::none(), "fields"_a = py::none(),
      R"doc(A batch from an Arrow list column, whose memory it shares where it can.

With nulls='empty', a null list is an empty segment. nulls='drop' also leaves out the rows that
have a null, and `fill` replaces the nulls instead. A list of structs gives a dict of batches on one
`Segments`: all of its fields, or those in `fields`.)doc");
  ragged
      .def(
          "__arrow_c_array__",
          [](py::handle self, py::handle schema) {
            return helper("serrate._arrow", "export_array")(self, schema);
          },
          none("requested_schema"))
      .def("__arrow_c_schema__",
           [](py::handle self) { return helper("serrate._arrow", "export_schema")(self); });
  def_with_signature(ragged, "to_padded", ragged_to_padded, "fill"_a = 0, py::kw_only(),
                     "max_length"_a = py::none(), "side"_a = "right", "mask"_a = py::none(),
                     R"doc(The batch as (B, L, ...). With a mask, the rows go to its true positions.

A nested batch has every ragged axis padded, and takes no `max_length` or mask.

>>> sr.ragged([[1, 2], [3]]).to_padded(-1, max_length=3).tolist()
[[1, 2, -1], [3, -1, -1]])doc");
  def_view(
      ragged, "values", [](const Ragged& x) { return x.values<Array>(); },
      "A view with one ragged axis less: the rows, or a nested batch's inner segments.");
  def_view(
      ragged, "flat_values", [](const Ragged& x) { return x.flat_values(); },
      "A view of all rows at any depth, of shape (total, ...).");
  ragged
      .def_property_readonly(
          "ragged_axes", [](const Ragged& x) { return x.ragged_axes(); },
          "The number of ragged axes, which follow axis 0.")
      .def_property_readonly(
          "segments", [](const Ragged& x) { return wrap(x.segments()); },
          "The `Segments` of axis 1, which other batches may share.")
      .def_property_readonly(
          "offsets", [](const Ragged& x) { return wrap(x.segments().offsets()); },
          "`segments.offsets`.")
      .def_property_readonly(
          "lengths", [](const Ragged& x) { return run(&Segments::lengths, x.segments()); },
          "`segments.lengths`.")
      .def_property_readonly(
          "max_length", [](const Ragged& x) { return x.segments().max_length(); },
          "`segments.max_length`.");
  def_with_signature(
      ragged, "with_values",
      [](Ragged x, py::handle values) {
        return run(&Ragged::with_values, x, to_array("with_values", values));
      },
      "values"_a, "A batch with these segments and other values.");
  def_with_signature(
      ragged, "with_flat_values",
      [](Ragged x, py::handle values) {
        return run(&Ragged::with_flat_values, x, to_array("with_flat_values", values));
      },
      "values"_a, "A batch with all of these ragged axes and other rows.");
  def_with_signature(
      ragged, "tolist",
      [](py::handle self) { return helper("serrate._convert", "to_lists")(self); },
      "The segments as nested lists.");
  def_with_signature(
      ragged, "split",
      [](Ragged x, py::handle n) {
        const std::int64_t count = to_integer("split", n);
        py::list parts;
        for (const Ragged& part : without_gil([&] { return x.split(count); })) {
          parts.append(wrap(part));
        }
        return parts;
      },
      "n"_a, R"doc(n consecutive batches with near-equal numbers of rows.

>>> [part.tolist() for part in sr.ragged([[1, 2], [3], [4]]).split(2)]
[[[1, 2]], [[3], [4]]])doc");
  ragged.def("__array__", [](const Ragged&, const py::args&, const py::kwargs&) {
    fail<TypeError>(
        "a Ragged is not one NumPy array: take .flat_values, .to_padded() or .tolist().");
  });
}

py::object pack(py::handle data, py::handle lengths, py::handle max_length, py::handle fill,
                bool pad_minf, py::handle side, bool return_presence_mask) {
  constexpr Name kOp = "pack_segments";
  const Tensor rows = to_tensor(kOp, data);
  const Segments segments = to_segments(lengths);
  const Scalar padding = pad_minf ? -std::numeric_limits<double>::infinity() : to_scalar(kOp, fill);
  const PackOptions options = pack_options(kOp, max_length, side, padding);
  py::object packed = run(pack_segments, rows, segments, options);
  if (!return_presence_mask) return packed;
  return py::make_tuple(packed,
                        run([&] { return presence_mask(segments.to(rows.device()), options); }));
}

}  // namespace

void bind_ragged(py::module_& module, Classes& classes) {
  bind_segments(classes.segments);
  bind_ragged_class(classes.ragged);
  define(module, "pack_segments", pack, "data"_a, "lengths"_a, py::kw_only(),
         "max_length"_a = py::none(), "fill"_a = 0, "pad_minf"_a = false, "side"_a = "right",
         "return_presence_mask"_a = false,
         R"doc(Pad (total, ...) to (B, L, ...). A longer segment keeps its first L rows.

L is `max_length`, or else the largest length. The padding goes on `side`, and is `fill`, or -inf
with `pad_minf`.

>>> packed, present = sr.pack_segments([1, 2, 3], [2, 1], return_presence_mask=True)
>>> packed.tolist(), present.tolist()
([[1, 2], [3, 0]], [[True, True], [True, False]]))doc");
  define(
      module, "unpack_segments",
      [](py::handle packed, py::handle lengths, py::handle max_length, py::handle side) {
        constexpr Name kOp = "unpack_segments";
        return run(unpack_segments, to_tensor(kOp, packed), to_segments(lengths),
                   pack_options(kOp, max_length, side));
      },
      "packed"_a, "lengths"_a, py::kw_only(), "max_length"_a = py::none(), "side"_a = "right",
      R"doc(The rows of (B, L, ...) as (total, ...): the inverse of `pack_segments`.

Lengths above L are cut only with `max_length=L`.

>>> sr.unpack_segments([[1, 2], [3, 0]], [2, 1]).tolist()
[1, 2, 3])doc");
  def_with_signature(
      module, "positions", [](py::handle r) { return run(positions, to_ragged("positions", r)); },
      "r"_a,
      R"doc(Each row's position in its segment, as an int64 batch with no trailing axes.

>>> sr.positions(sr.ragged([[7, 8], [], [9]])).tolist()
[[0, 1], [], [0]])doc");
  def_with_signature(
      module, "segment_ids",
      [](py::handle r) { return run(segment_ids, to_ragged("segment_ids", r)); }, "r"_a,
      R"doc(The index of each row's segment, as an int64 batch of shape (B, None).

>>> sr.segment_ids(sr.ragged([[7, 8], [], [9]])).tolist()
[[0, 0], [], [2]])doc");
}

}  // namespace serrate::python
