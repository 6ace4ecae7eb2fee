// The elementwise functions, from their table, and the operators.
#include <array>

#include "bindings/convert.hpp"
#include "core/message.hpp"
#include "core/scalar.hpp"
#include "ops/internal.hpp"

namespace serrate::python {
namespace {

using detail::Op;

template <class... Operands>
py::object run_op(Op op, const Operands&... operands) {
  const std::array<Operand, sizeof...(Operands)> all = {operands...};
  return run(detail::elementwise, op, all);
}

Use use_of(Op op) {
  if (info(op).rule == detail::Rule::selection) return Use::select;
  return info(op).rule == detail::Rule::comparison ? Use::compare : Use::compute;
}

// For operands as Python gave them.
template <class... Handles>
py::object run_on(Op op, Handles... given) {
  const Name name = info(op).name;
  if (!(is_list(given) || ...)) return run_op(op, to_operand(name, given)...);
  const Meeting meeting(name, use_of(op), py::make_tuple(given...));
  std::vector<Operand> operands;
  for (const py::handle each : meeting.operands) operands.push_back(to_operand(name, each));
  return run([&] {
    const Array result = detail::elementwise(op, operands);
    const bool narrows = meeting.widened && is_float(result.dtype());
    return narrows ? detail::converted(result, DType::float32) : result;
  });
}

auto unary(Op op) {
  return [op](py::handle x) { return run_op(op, to_operand(info(op).name, x)); };
}

void bind_table(py::module_& module) {
  for (std::size_t i = 0; i < detail::kOps.size(); ++i) {
    const auto op = static_cast<Op>(i);
    if (!is_public(op)) continue;
    // The table's texts are literals, so they end in a null.
    const char* name = info(op).name.data();  // NOLINT(*-suspicious-stringview-data-usage)
    const char* doc = info(op).doc.data();    // NOLINT(*-suspicious-stringview-data-usage)
    const auto binary = [op](py::handle x1, py::handle x2) { return run_on(op, x1, x2); };
    if (info(op).arity == 1) {
      def_with_signature(module, name, unary(op), "x"_a, py::pos_only(), doc);
    } else if (info(op).arity == 2) {
      def_with_signature(module, name, binary, "x1"_a, "x2"_a, py::pos_only(), doc);
    }
  }
  module.attr("truncate") = module.attr("trunc");
  module.attr("ceiling") = module.attr("ceil");
}

py::object select(py::handle condition, py::handle x1, py::handle x2) {
  return run_on(Op::where, condition, x1, x2);
}

// None is no bound, and neither is an integer beyond the range of an integer dtype.
bool binds(py::handle values, py::handle bound, bool upper) {
  if (bound.is_none()) return false;
  if (PyFloat_Check(bound.ptr()) || is_list(bound) || is_list(values)) return true;
  const Operand given = to_operand("clip", bound);
  const Scalar* number = given.scalar();
  if (number == nullptr || number->kind() == Scalar::Kind::real) return true;
  const Operand x = to_operand("clip", values);
  const DType dtype =
      x.array() != nullptr ? x.array()->dtype() : detail::default_dtype(*x.scalar());
  return !is_integer(dtype) || detail::holds(dtype, *number) || (number->real() > 0) != upper;
}

py::object clamp(py::handle x, py::handle min, py::handle max) {
  const bool low = binds(x, min, false);
  const bool high = binds(x, max, true);
  if (low && high) return run_on(Op::clip, x, min, max);
  if (low) return run_on(Op::maximum, x, min);
  return high ? run_on(Op::minimum, x, max) : run(copy, to_array("clip", x));
}

// `x op= other`.
py::object update(Op op, py::handle self, const Operand& other) {
  const Array x = to_array(info(op).name, self);
  without_gil([&] {
    if (detail::try_update(op, x, other)) return;
    const Array result = detail::elementwise(op, std::array<Operand, 2>{x, other});
    const DType dtype = result.dtype();
    if (is_float(dtype) != is_float(x.dtype()) || is_integer(dtype) != is_integer(x.dtype())) {
      detail::fail<TypeError>(info(op).name, ": cannot write the ", dtype,
                              " result into an array of ", x.dtype(), ".");
    }
    detail::update(info(op).name, x, result);
  });
  return py::reinterpret_borrow<py::object>(self);
}

enum class Operator : std::uint8_t { plain, reflected, in_place };

void bind_operator(py::class_<Array>& array, const std::string& name, Op op, Operator kind) {
  array.def(("__" + name + "__").c_str(), [op, kind](py::handle self, py::handle given) {
    if (is_list(given)) {
      if (kind == Operator::plain) return run_on(op, self, given);
      if (kind == Operator::reflected) return run_on(op, given, self);
      const Meeting meeting(info(op).name, Use::compute, py::make_tuple(self, given));
      return update(op, self, to_operand(info(op).name, meeting.operands[1]));
    }
    const std::optional<Operand> other = try_operand(given);
    if (!other) return py::reinterpret_borrow<py::object>(Py_NotImplemented);
    if (kind == Operator::in_place) return update(op, self, *other);
    const Operand x = to_operand(info(op).name, self);
    return kind == Operator::plain ? run_op(op, x, *other) : run_op(op, *other, x);
  });
}

void bind_operators(py::class_<Array>& array) {
  using Rows = std::initializer_list<std::pair<std::string, Op>>;
  for (const auto& [name, op] : Rows{{"add", Op::add},
                                     {"sub", Op::subtract},
                                     {"mul", Op::multiply},
                                     {"truediv", Op::divide},
                                     {"floordiv", Op::floor_divide},
                                     {"mod", Op::remainder},
                                     {"pow", Op::pow},
                                     {"and", Op::bitwise_and},
                                     {"or", Op::bitwise_or},
                                     {"xor", Op::bitwise_xor},
                                     {"lshift", Op::bitwise_left_shift},
                                     {"rshift", Op::bitwise_right_shift}}) {
    bind_operator(array, name, op, Operator::plain);
    bind_operator(array, "r" + name, op, Operator::reflected);
    bind_operator(array, "i" + name, op, Operator::in_place);
  }
  for (const auto& [name, op] : Rows{{"eq", Op::equal},
                                     {"ne", Op::not_equal},
                                     {"lt", Op::less},
                                     {"le", Op::less_equal},
                                     {"gt", Op::greater},
                                     {"ge", Op::greater_equal}}) {
    bind_operator(array, name, op, Operator::plain);
  }
  array.def("__neg__", unary(Op::negative))
      .def("__pos__", unary(Op::positive))
      .def("__abs__", unary(Op::abs))
      .def("__invert__", unary(Op::bitwise_invert));
}

}  // namespace

void bind_elementwise(py::module_& module, Classes& classes) {
  bind_table(module);
  bind_operators(classes.array);
  def_with_signature(module, "where", select, "condition"_a, "x1"_a, "x2"_a, py::pos_only(),
                     std::string(info(Op::where).doc).c_str());
  define(module, "clip", clamp, "x"_a, py::pos_only(), "min"_a = py::none(), "max"_a = py::none(),
         std::string(info(Op::clip).doc).c_str());
}

}  // namespace serrate::python
