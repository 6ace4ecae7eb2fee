// Attrs gives back the struct that it was made from, and its key tells different values apart.
#include "graph/attrs.hpp"

#include <algorithm>
#include <string>

#include "check.hpp"

namespace {

using serrate::detail::Attrs;
using serrate::detail::Dims;

struct WindowAttrs {
  int axis = 0;
  double scale = 1;
  std::optional<std::int64_t> limit;
  Dims before;
  Dims after;
  bool causal = false;
  SERRATE_ATTRS(axis, scale, limit, before, after, causal)
};

struct NestedAttrs {
  Attrs inner;
  int last = 0;
  SERRATE_ATTRS(inner, last)
};

struct Printer final : serrate::detail::AttrVisitor {
  void none() override { text += "none "; }
  void boolean(bool value) override { text += value ? "true " : "false "; }
  void integer(std::int64_t value) override { text += std::to_string(value) + ' '; }
  void real(double value) override { text += std::to_string(value) + ' '; }
  void list(const Dims& values) override { text += std::to_string(values.size()) + "-list "; }
  std::string text;
};

std::string printed(const Attrs& attrs) {
  Printer printer;
  attrs.schema()->visit(attrs, printer);
  return printer.text;
}

bool same_key(const WindowAttrs& a, const WindowAttrs& b) {
  return std::ranges::equal(Attrs(a).key(), Attrs(b).key());
}

}  // namespace

int main() {  // NOLINT(*-exception-escape)
  const WindowAttrs window = {-2, 0.125, 7, {1, 2, 3, 4, 5, 6, 7}, {}, true};
  const auto nested = Attrs(NestedAttrs{window, 5}).as<NestedAttrs>();
  const auto back = nested.inner.as<WindowAttrs>();
  check(nested.last == 5 && back.before == window.before, "lists and nested attributes return");
  check(printed(back) == "-2 0.125000 7 7-list 0-list true ", "every member returns");
  check(printed(WindowAttrs{}) == "0 1.000000 none 0-list 0-list false ", "an empty optional");
  check(nested.inner.schema()->names == "axis, scale, limit, before, after, causal", "the names");

  check(same_key(window, back), "equal attributes have one key");
  check(!same_key({.limit = 0}, {}), "an empty optional is not 0");
  check(!same_key({.scale = 0.25}, {.scale = 0.5}), "a fraction is not truncated");
  check(!same_key({.before = {1}}, {.after = {1}}), "two lists do not run together");
  check(mentions(thrown<serrate::Error>([&] { nested.inner.as<NestedAttrs>(); }), "inner, last"),
        "another struct is refused");
  return failures == 0 ? 0 : 1;
}
