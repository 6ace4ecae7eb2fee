#include "bindings/fingerprint.hpp"

#include <algorithm>
#include <bit>
#include <cstring>
#include <limits>
#include <unordered_set>

#include "bindings/recorded_function.hpp"
#include "graph/trace.hpp"

namespace serrate::python {
namespace {

constexpr std::size_t kMaxKnown = 4096;  // Of code objects, and of classes.

// Type tags in a fingerprint's word stream. They are too small to be mistaken for addresses.
enum Tag : std::uint8_t { kMissing, kInteger, kFloat, kText, kSeen, kLeaf, kSameLeaf, kEnd };

// How the instances of a class are read. These mirror `purity.Kind`.
enum Flag : std::uint8_t {
  kHasParts = 1,       // Through `purity.parts`, and not through their attributes.
  kAllAttributes = 2,  // And not only those that some code names.
  kIsContainer = 4,    // An argument's parts are arguments.
  kIsForeign = 8,      // Another library's array.
  kIsFixed = 16,       // The class itself never changes.
  kListsParts = 32,    // Its attribute `_parts` is all that an instance depends on.
};

struct Class {
  py::object reference;  // A weak one, which stands for the class in a fingerprint.
  int flags = 0;
};

// Cached answers from `serrate._tracing.purity`. It is never destroyed, since Python may end
// first.
struct Known {
  py::module_ purity = py::module_::import("serrate._tracing.purity");
  py::object unused_methods = purity.attr("UNUSED_METHODS");
  py::object constructors = purity.attr("CONSTRUCTORS");
  py::str computed_attribute = "__getattr__";
  py::str listed_parts = "_parts";
  std::unordered_map<PyTypeObject*, Class> classes;
  std::unordered_set<PyObject*> constants;

  static Known& get() {
    static Known* known = nullptr;
    if (known == nullptr) known = new Known;
    return *known;
  }

  Class class_of(PyTypeObject* type) {
    const py::handle object(reinterpret_cast<PyObject*>(type));
    // Python gives the same weak reference for as long as one is held and the class lives.
    auto reference = py::reinterpret_steal<py::object>(PyWeakref_NewRef(object.ptr(), nullptr));
    if (!reference) throw py::error_already_set();
    const auto found = classes.find(type);
    if (found != classes.end() && found->second.reference.is(reference)) return found->second;
    const int flags = purity.attr("kind_of")(object).cast<int>();
    if (classes.size() >= kMaxKnown) classes.clear();
    return classes[type] = {std::move(reference), flags};
  }
};

bool is_special(PyObject* name) {
  return PyUnicode_GET_LENGTH(name) > 4 && PyUnicode_READ_CHAR(name, 0) == '_' &&
         PyUnicode_READ_CHAR(name, 1) == '_';
}

bool contains(py::handle set, PyObject* name) { return PySet_Contains(set.ptr(), name) == 1; }

// A map from addresses to numbers. std::unordered_map allocates a node per entry, which would take
// most of a small walk's time.
class AddressMap {
 public:
  explicit AddressMap(std::size_t room)
      : slots_(std::bit_ceil(std::max<std::size_t>(2 * room, 32))) {}

  // The number that the address has, which is `number` if it is new.
  int insert(const void* address, int number) {
    if (2 * ++count_ > slots_.size()) grow();
    Slot& slot = slot_of(address);
    if (slot.address == nullptr) slot = {address, number};
    return slot.number;
  }

 private:
  struct Slot {
    const void* address = nullptr;
    int number = 0;
  };

  Slot& slot_of(const void* address) {
    const std::size_t mask = slots_.size() - 1;
    std::size_t at = reinterpret_cast<std::uintptr_t>(address) * 0x9e3779b97f4a7c15U >> 32U & mask;
    while (slots_[at].address != nullptr && slots_[at].address != address) at = (at + 1) & mask;
    return slots_[at];
  }

  void grow() {
    for (const Slot& slot : std::exchange(slots_, std::vector<Slot>(4 * slots_.size()))) {
      if (slot.address != nullptr) slot_of(slot.address) = slot;
    }
  }

  std::vector<Slot> slots_;
  std::size_t count_ = 0;
};

class Walk {
 public:
  Walk(Fingerprinter& reader, Fingerprint& result)
      : reader_(reader), result_(result), seen_(2 * reader.usual_objects) {
    result_.words.reserve(64 + 8 * reader.usual_objects);
    result_.objects.reserve(16 + reader.usual_objects);
  }

  // False if the walk must be repeated, as when it finds new attribute names that objects it has
  // already visited may have.
  bool run(py::handle function, py::handle args, py::handle kwargs) {
    visit_items(args);
    visit_items(kwargs);
    result_.argument_count = result_.leaves.size();
    in_arguments_ = false;
    budget_ = reader_.budget;
    visit(function);
    // A queue keeps the stack flat, however long a chain of objects is.
    for (std::size_t i = 0; i < queue_.size() && !result_.is_opaque; ++i) expand(queue_[i]);
    reader_.usual_objects = result_.objects.size();
    return !must_repeat_;
  }

 private:
  void add(std::int64_t word) { result_.words.push_back(word); }

  void add_address(py::handle object) { add(reinterpret_cast<std::intptr_t>(object.ptr())); }

  void add_named(py::handle object) {
    add_address(object);
    result_.named.push_back(py::reinterpret_borrow<py::object>(object));
  }

  void add_bytes(Tag tag, const void* data, std::size_t size) {
    add(tag);
    add(static_cast<std::int64_t>(size));
    const std::size_t start = result_.words.size();
    result_.words.resize(start + (size + 7) / 8);
    std::memcpy(result_.words.data() + start, data, size);
  }

  bool affords(std::int64_t count) {
    if (in_arguments_) return true;
    budget_ -= count;
    if (budget_ < 0) result_.is_opaque = true;
    return !result_.is_opaque;
  }

  // Whether it is a value that is read whole.
  bool add_plain(PyObject* object) {
    const PyTypeObject* type = Py_TYPE(object);
    int overflow = 0;
    if (type == &PyFloat_Type) {
      add(kFloat);
      add(std::bit_cast<std::int64_t>(PyFloat_AS_DOUBLE(object)));
    } else if (type == &PyLong_Type) {
      add(kInteger);
      add(PyLong_AsLongLongAndOverflow(object, &overflow));
    } else if (type == &PyUnicode_Type) {
      add(PyUnicode_KIND(object));
      add_bytes(kText, PyUnicode_DATA(object),
                PyUnicode_GET_LENGTH(object) * PyUnicode_KIND(object));
    } else if (object == Py_None || type == &PyBool_Type || known_.constants.contains(object)) {
      add_address(object);
    } else {
      return false;
    }
    return overflow == 0;
  }

  // Whether the object is new to this walk.
  bool enter(py::handle object) {
    const int number = seen_.insert(object.ptr(), static_cast<int>(result_.objects.size()));
    if (number == std::ssize(result_.objects)) {
      result_.objects.push_back(py::reinterpret_borrow<py::object>(object));
      return true;
    }
    add(kSeen);
    add(number);
    return false;
  }

  void visit(py::handle object) {
    if (!object) return add(kMissing);
    if (!affords(1) || add_plain(object.ptr())) return;
    if (PyTuple_CheckExact(object.ptr()))
      return descend(py::reinterpret_borrow<py::object>(object));
    if (!enter(object)) return;
    if (is_leaf(object)) return visit_leaf(object);
    const int flags = in_arguments_ ? flags_of(object) : 0;
    if ((flags & kIsForeign) != 0) result_.has_foreign_arguments = result_.is_opaque = true;
    if ((flags & kIsContainer) != 0) return descend(object);
    add(kEnd);
    queue_.push_back(object);
  }

  void descend(py::handle container) {
    if (Py_EnterRecursiveCall(" in the arguments of a fused function") != 0) {
      throw py::error_already_set();
    }
    const std::unique_ptr<Walk, void (*)(Walk*)> leave(this,
                                                       [](Walk*) { Py_LeaveRecursiveCall(); });
    expand(container);
  }

  int flags_of(py::handle object) {
    return is_exact_container(object) ? kIsContainer : known_.class_of(Py_TYPE(object.ptr())).flags;
  }

  static bool is_exact_container(py::handle object) {
    PyObject* pointer = object.ptr();
    return PyTuple_CheckExact(pointer) || PyList_CheckExact(pointer) || PyDict_CheckExact(pointer);
  }

  void visit_leaf(py::handle object) {
    detail::ValuePtr value;
    try {
      value = value_of_leaf(object);
      if (value->trace != 0) detail::check_real("fuse", *value);
    } catch (const Error&) {  // The function may never use it, and will say so if it does.
      result_.is_opaque = true;
      return;
    }
    const int number = seen_.insert(value.get(), static_cast<int>(result_.leaves.size()));
    const bool is_new = number == std::ssize(result_.leaves);
    add(is_new ? kLeaf : kSameLeaf);
    if (!is_new) return add(number);
    detail::ArgumentKey signature;
    detail::append_argument_key(signature, {&value, 1});
    for (const std::int64_t word : signature) add(word);
    result_.leaves.push_back(std::move(value));
  }

  void visit_items(py::handle container) {
    PyObject* pointer = container.ptr();
    const bool is_dict = PyDict_Check(pointer);
    const Py_ssize_t size = is_dict ? PyDict_GET_SIZE(pointer) : PySequence_Fast_GET_SIZE(pointer);
    add(size);
    if (!in_arguments_ && size > budget_) result_.is_opaque = true;
    if (!affords(0)) return;
    if (is_dict) {
      for (const auto [key, value] : py::reinterpret_borrow<py::dict>(container)) {
        const auto held = py::reinterpret_borrow<py::object>(value);
        visit(key);
        visit(held);
      }
      return;
    }
    // Visiting may run Python code, during which another thread may shorten a list.
    for (Py_ssize_t i = 0; i < PySequence_Fast_GET_SIZE(pointer); ++i) {
      visit(PySequence_Fast_GET_ITEM(pointer, i));
    }
  }

  // The entries of a namespace for which `is_wanted(name)`.
  template <class Filter>
  void visit_entries(PyObject* dict, const Filter& is_wanted) {
    if (dict != nullptr && affords(PyDict_GET_SIZE(dict) / 4)) {
      for (const auto [name, value] : py::reinterpret_borrow<py::dict>(dict)) {
        if (!PyUnicode_CheckExact(name.ptr()) || !is_wanted(name.ptr())) continue;
        add(PyObject_Hash(name.ptr()));
        visit(value);
      }
    }
    add(kEnd);
  }

  bool is_named(PyObject* name) const { return contains(reader_.attributes, name); }

  void expand(py::handle object) {
    PyObject* pointer = object.ptr();
    if (is_exact_container(object)) {
      add_address(reinterpret_cast<PyObject*>(Py_TYPE(pointer)));
      return visit_items(object);
    }
    if (PyFunction_Check(pointer)) return expand_function(pointer);
    if (PyMethod_Check(pointer)) {
      add_address(reinterpret_cast<PyObject*>(&PyMethod_Type));
      visit(PyMethod_GET_FUNCTION(pointer));
      return visit(PyMethod_GET_SELF(pointer));
    }
    if (PyModule_CheckExact(pointer)) return expand_module(pointer);
    if (PyType_Check(pointer)) return expand_class(reinterpret_cast<PyTypeObject*>(pointer), true);
    if (is_exactly<RecordedFunction>(object)) {
      result_.named.push_back(py::reinterpret_borrow<py::object>(object));
      return object.cast<const RecordedFunction&>().describe(
          result_.words, [this](py::handle owner) { visit(owner); });
    }
    expand_instance(object);
  }

  void expand_function(PyObject* function) {
    const py::object globals = code_of(function);
    if (globals.is_none()) {
      result_.is_opaque = true;
      return;
    }
    if (globals.ptr() == Py_True) return add_constant(function);
    add_named(PyFunction_GET_CODE(function));
    const auto* whole = reinterpret_cast<PyFunctionObject*>(function);
    for (const py::handle name : py::reinterpret_borrow<py::tuple>(globals)) {
      PyObject* value = PyDict_GetItem(whole->func_globals, name.ptr());
      visit(value != nullptr ? value : PyDict_GetItem(whole->func_builtins, name.ptr()));
    }
    if (PyObject* closure = PyFunction_GET_CLOSURE(function)) {
      for (const py::handle cell : py::reinterpret_borrow<py::tuple>(closure)) {
        visit(PyCell_GET(cell.ptr()));
      }
    }
    visit(PyFunction_GET_DEFAULTS(function));
    visit(PyFunction_GET_KW_DEFAULTS(function));
    visit_entries(whole->func_dict, [this](PyObject* name) { return is_named(name); });
  }

  py::object code_of(PyObject* function) {
    PyObject* code = PyFunction_GET_CODE(function);
    if (const auto found = reader_.codes.find(code); found != reader_.codes.end()) {
      return found->second.globals;
    }
    const py::tuple names = known_.purity.attr("names_in")(py::handle(function));
    if (reader_.add_attributes(names[1])) must_repeat_ = true;
    if (reader_.codes.size() >= kMaxKnown) reader_.codes.clear();
    reader_.codes[code] = {py::reinterpret_borrow<py::object>(code), names[0]};
    return names[0];
  }

  // A module has far more names than the code does, so those are looked up in it.
  void expand_module(PyObject* module) {
    PyObject* dict = PyModule_GetDict(module);
    add_named(module);
    if (PyDict_GetItem(dict, known_.computed_attribute.ptr()) != nullptr) result_.is_opaque = true;
    // NOLINTNEXTLINE(modernize-loop-convert): a visit may add some.
    for (std::size_t i = 0; i < reader_.listed_attributes.size(); ++i) {
      const py::handle name = reader_.listed_attributes[i];
      PyObject* value = PyDict_GetItem(dict, name.ptr());
      if (value == nullptr) continue;
      add(PyObject_Hash(name.ptr()));
      visit(value);
    }
    add(kEnd);
  }

  void expand_class(PyTypeObject* type, bool may_construct) {
    const py::handle object(reinterpret_cast<PyObject*>(type));
    if (may_construct && (known_.class_of(type).flags & kHasParts) != 0)
      return expand_parts(object);
    const auto bases = py::reinterpret_borrow<py::tuple>(type->tp_mro);
    for (const py::handle each : bases) {
      auto* base = reinterpret_cast<PyTypeObject*>(each.ptr());
      if (base == &PyBaseObject_Type) continue;
      const Class known = known_.class_of(base);
      add_named(known.reference);
      if ((known.flags & kIsFixed) != 0) continue;
      visit_entries(base->tp_dict, [&](PyObject* name) {
        if (!is_special(name) || is_named(name)) return is_named(name);
        return !contains(known_.unused_methods, name) &&
               (may_construct || !contains(known_.constructors, name));
      });
    }
  }

  void expand_instance(py::handle object) {
    PyTypeObject* type = Py_TYPE(object.ptr());
    const Class known = known_.class_of(type);
    add_named(known.reference);
    if ((known.flags & kListsParts) != 0) {
      visit(py::getattr(object, known_.listed_parts));
    } else if ((known.flags & kHasParts) != 0) {
      expand_parts(object);
    } else if (PyTuple_Check(object.ptr())) {
      visit_items(object);
    }
    if (type->tp_dictoffset != 0 && affords(0)) {
      const auto dict =
          py::reinterpret_steal<py::object>(PyObject_GenericGetDict(object.ptr(), nullptr));
      if (!dict) throw py::error_already_set();
      visit_entries(dict.ptr(), [&](PyObject* name) {
        return (known.flags & kAllAttributes) != 0 || is_named(name);
      });
    }
    if ((known.flags & kIsFixed) != 0) return;
    const int instance = ++instance_count_;
    if (seen_.insert(known.reference.ptr(), instance) != instance) return;  // Its class was read.
    const bool was_in_arguments = std::exchange(in_arguments_, false);
    if (was_in_arguments) budget_ = std::numeric_limits<int>::max();
    expand_class(type, false);
    in_arguments_ = was_in_arguments;
  }

  void expand_parts(py::handle object) {
    const py::object parts = known_.purity.attr("parts")(object);
    if (parts.is_none()) {
      result_.is_opaque = true;
    } else if (parts.ptr() == Py_True) {
      add_constant(object);
    } else {
      visit_items(parts);
    }
  }

  void add_constant(py::handle object) {
    known_.constants.insert(object.inc_ref().ptr());
    must_repeat_ = true;  // It reads differently from now on.
  }

  Fingerprinter& reader_;
  Fingerprint& result_;
  Known& known_ = Known::get();
  AddressMap seen_;
  detail::SmallVector<py::handle, 16> queue_;
  std::int64_t budget_ = 0;
  int instance_count_ = 0;
  bool in_arguments_ = true;
  bool must_repeat_ = false;
};

}  // namespace

py::object Fingerprint::key() const {
  if (is_opaque) return py::none();
  return py::bytes(reinterpret_cast<const char*>(words.data()), words.size() * sizeof words[0]);
}

Fingerprinter::Fingerprinter() { add_attributes(Known::get().purity.attr("IMPLIED_NAMES")); }

bool Fingerprinter::add_attributes(py::handle names) {
  const std::size_t before = listed_attributes.size();
  for (const py::handle name : names) {
    if (attributes.contains(name)) continue;
    attributes.add(name);
    listed_attributes.push_back(py::reinterpret_borrow<py::object>(name));
  }
  return listed_attributes.size() > before;
}

Fingerprint Fingerprinter::take(py::handle function, py::handle args, py::handle kwargs) {
  while (true) {
    Fingerprint result;
    if (Walk(*this, result).run(function, args, kwargs) || result.is_opaque) return result;
  }
}

}  // namespace serrate::python
