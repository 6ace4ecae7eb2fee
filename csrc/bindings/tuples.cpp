// combinations and cartesian.
#include "serrate/tuples.hpp"

#include "bindings/convert.hpp"

namespace serrate::python {

void bind_tuples(py::module_& module) {
  define(
      module, "combinations",
      [](py::handle r, py::handle n) {
        const Ragged batch = to_ragged("combinations", r);
        const std::int64_t members = to_integer("combinations", n);
        return run_for_tuple([&] { return combinations(batch, members); });
      },
      "r"_a, "n"_a = 2,
      R"doc(Every choice of n different rows of each segment, as n batches on one `Segments`.

The order is that of `itertools.combinations`. Too many to fit in memory raise `MemoryError`.

>>> first, second = sr.combinations(sr.ragged([[1, 2, 3], [4]]))
>>> first.tolist(), second.tolist()
([[1, 1, 2], []], [[2, 3, 3], []]))doc");
  define(
      module, "cartesian",
      [](py::handle a, py::handle b) {
        const Ragged first = to_ragged("cartesian", a);
        const Ragged second = to_ragged("cartesian", b);
        return run_for_tuple([&] { return cartesian(first, second); });
      },
      "a"_a, "b"_a,
      R"doc(Every row of a segment of a with every row of that segment of b, as two batches.

The order is that of `itertools.product`. Too many to fit in memory raise `MemoryError`.

>>> first, second = sr.cartesian(sr.ragged([[1, 2], [3]]), sr.ragged([[8, 9], []]))
>>> first.tolist(), second.tolist()
([[1, 1, 2, 2], []], [[8, 9, 8, 9], []]))doc");
}

}  // namespace serrate::python
