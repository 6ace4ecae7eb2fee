// Random numbers and dropout.
#include <random>

#include "bindings/convert.hpp"
#include "core/message.hpp"
#include "graph/trace.hpp"

namespace serrate::python {
namespace {

Operand fresh_seed() {
  if (detail::is_tracing()) {
    detail::fail<TraceError>("randn: a fused function would repeat one draw. Pass seed=.");
  }
  std::random_device entropy;
  return (std::uint64_t{entropy()} << 32U) | entropy();
}

py::object drawn_in_shape(Name op, decltype(&randn) draw, py::handle shape, const Operand& seed,
                          py::handle dtype, py::handle device) {
  const Device beside_seed = seed.array() != nullptr ? seed.array()->device() : Device{};
  return run(draw, to_integers(op, shape), seed,
             maybe(to_dtype, op, dtype).value_or(DType::float32),
             maybe(to_device, op, device).value_or(beside_seed));
}

}  // namespace

void bind_random(py::module_& module) {
  define(
      module, "rand",
      [](py::handle shape, py::handle seed, py::handle dtype, py::handle device) {
        return drawn_in_shape("rand", rand, shape, to_seed("rand", seed, {}), dtype, device);
      },
      "shape"_a, py::kw_only(), "seed"_a, none("dtype"), none("device"),
      "Uniform numbers in [0, 1). One seed gives the same bits on every device.");
  define(
      module, "randn",
      [](py::handle shape, py::handle seed, py::handle dtype, py::handle device) {
        return drawn_in_shape("randn", randn, shape,
                              seed.is_none() ? fresh_seed() : to_seed("randn", seed, {}), dtype,
                              device);
      },
      "shape"_a, py::kw_only(), none("seed"), none("dtype"), none("device"),
      "Standard normal numbers. One seed gives the same ones, up to rounding, on every device.");
  const auto like = [&module](const char* op, decltype(&rand_like) draw, const char* doc) {
    const auto function = [op, draw](py::handle x, py::handle seed, py::handle dtype) {
      const Array array = to_array(op, x);
      return run(draw, array, to_seed(op, seed, array.device()), maybe(to_dtype, op, dtype));
    };
    define(module, op, function, "x"_a, py::pos_only(), py::kw_only(), "seed"_a, none("dtype"),
           doc);
  };
  like("rand_like", rand_like,
       "Uniform numbers in [0, 1), shaped like x. A Ragged may have a seed for each segment.");
  like("randn_like", randn_like,
       "Standard normal numbers, shaped like x. A Ragged may have a seed for each segment.");
  define(
      module, "dropout",
      [](py::handle x, py::handle p, py::handle seed) {
        constexpr Name kOp = "dropout";
        const Array array = to_array(kOp, x);
        return run(dropout, array, to_scalar(kOp, p).real(), to_seed(kOp, seed, array.device()));
      },
      "x"_a, py::pos_only(), "p"_a, py::kw_only(), "seed"_a,
      "Zeroes each element with chance p, and divides the others by 1 - p. A Ragged may have a "
      "seed for each segment.");
}

}  // namespace serrate::python
