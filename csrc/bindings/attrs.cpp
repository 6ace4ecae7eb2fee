#include "bindings/attrs.hpp"

#include <algorithm>
#include <string>
#include <unordered_map>
#include <vector>

namespace serrate::python {
namespace {

namespace py = pybind11;

// The named tuple class for one struct. It points into `names`, so neither is ever freed.
struct AttrsClass {
  std::string names;
  PyTypeObject* type = nullptr;
};

PyTypeObject* class_for(const detail::Attrs::Schema& schema) {
  static auto& classes = *new std::unordered_map<const detail::Attrs::Schema*, AttrsClass>();
  auto& [names, type] = classes[&schema];
  if (type != nullptr) return type;
  std::vector<PyStructSequence_Field> fields;
  if (names.empty()) {
    names = schema.names;
    std::erase(names, ' ');
    std::ranges::replace(names, ',', '\0');
  }
  for (std::size_t at = 0; at < names.size();
       at += std::char_traits<char>::length(&names[at]) + 1) {
    fields.push_back({&names[at], nullptr});
  }
  const int count = static_cast<int>(fields.size());
  fields.push_back({});
  PyStructSequence_Desc description = {"serrate._recording.Attrs", nullptr, fields.data(), count};
  PyTypeObject* made = PyStructSequence_NewType(&description);
  if (made == nullptr) throw py::error_already_set();
  return type = made;
}

class AttrsFiller final : public detail::AttrVisitor {
 public:
  explicit AttrsFiller(py::handle tuple) : tuple_(tuple) {}

  void none() override { add(py::none()); }
  void boolean(bool value) override { add(py::bool_(value)); }
  void integer(std::int64_t value) override { add(py::int_(value)); }
  void real(double value) override { add(py::float_(value)); }
  void list(const detail::Dims& values) override { add(tuple_of_ints(values)); }

 private:
  void add(py::object item) {
    PyStructSequence_SetItem(tuple_.ptr(), next_++, item.release().ptr());
  }

  py::handle tuple_;
  Py_ssize_t next_ = 0;
};

}  // namespace

py::object named_tuple_of(const detail::Attrs& attrs) {
  if (attrs.schema() == nullptr) return py::tuple();
  auto tuple = py::reinterpret_steal<py::object>(PyStructSequence_New(class_for(*attrs.schema())));
  if (!tuple) throw py::error_already_set();
  AttrsFiller filler(tuple);
  attrs.schema()->visit(attrs, filler);
  return tuple;
}

}  // namespace serrate::python
