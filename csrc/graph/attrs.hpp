// A primitive's attributes: what a call fixes besides its inputs, such as axes, dtypes and flags.
//
// Each kind of primitive declares a struct, and names its members once more in SERRATE_ATTRS:
//
//   struct WindowAttrs {
//     int axis;
//     double scale = 1;
//     std::optional<std::int64_t> limit;
//     SERRATE_ATTRS(axis, scale, limit)
//   };
//
// A caller passes the struct to `apply`. The primitive reads `call.attrs.as<WindowAttrs>().axis`,
// and its gradient rule in Python reads `call.attrs.axis`. In between, Attrs holds the members as
// a few 64-bit words, which are cheap to copy and serve as the key of a cache.
//
// A member is a bool, an integer, an enum, a double, a pointer, Dims, another Attrs, a vector of
// Attrs, or an optional one of those. Each new value makes a new trace, so a number that changes
// between calls belongs among the inputs, as a scalar. Never store a size that the user did not
// pass.
#pragma once

#include <bit>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

#include "core/shape.hpp"
#include "serrate/error.hpp"

#define SERRATE_ATTRS(...)                                 \
  static constexpr std::string_view kNames = #__VA_ARGS__; \
  template <class Visit>                                   \
  void with_members(Visit visit) {                         \
    visit(__VA_ARGS__);                                    \
  }

namespace serrate::detail {

// Is given each attribute in turn, for code that does not know their struct, such as the bindings.
class AttrVisitor {
 public:
  virtual void none() = 0;  // An empty optional, or a member that means something only in C++.
  virtual void boolean(bool value) = 0;
  virtual void integer(std::int64_t value) = 0;  // An enum too.
  virtual void real(double value) = 0;
  virtual void list(const Dims& values) = 0;

 protected:
  ~AttrVisitor() = default;
};

class Attrs {
 public:
  // There is one for each struct, so its address identifies the struct.
  struct Schema {
    std::string_view names;  // Separated by ", ".
    void (*visit)(const Attrs& attrs, AttrVisitor& visitor);
  };

  Attrs() = default;

  template <class T>
    requires requires { T::kNames; }
  Attrs(T attrs) : schema_(&kSchema<T>) {
    attrs.with_members([this](const auto&... members) { (this->pack(members), ...); });
  }

  // The struct that this was made from.
  template <class T>
  T as() const {
    if (schema_ != &kSchema<T>) wrong_struct(T::kNames);
    T attrs{};
    const std::int64_t* next = words_.data();
    attrs.with_members([&next](auto&... members) { (unpack(next, members), ...); });
    return attrs;
  }

  // Null if there are no attributes.
  const Schema* schema() const { return schema_; }

  // Two calls of one primitive have equal attributes exactly if these are equal.
  std::span<const std::int64_t> key() const { return words_; }

 private:
  template <class T>
  void pack(const T& member) {
    if constexpr (std::is_same_v<T, Attrs>) {
      pack(member.schema_);
      pack_list(member.words_);
    } else if constexpr (std::is_same_v<T, std::vector<Attrs>>) {
      pack(member.size());
      for (const Attrs& each : member) pack(each);
    } else if constexpr (std::is_same_v<T, Dims>) {
      pack_list(member);
    } else if constexpr (requires { member.has_value(); }) {
      pack(member.has_value());
      if (member) pack(*member);
    } else if constexpr (std::is_pointer_v<T> || std::is_floating_point_v<T>) {
      words_.push_back(std::bit_cast<std::int64_t>(member));
    } else {
      words_.push_back(static_cast<std::int64_t>(member));
    }
  }

  void pack_list(std::span<const std::int64_t> list) {
    pack(list.size());
    for (const std::int64_t each : list) pack(each);
  }

  template <class T>
  static void unpack(const std::int64_t*& next, T& member) {
    if constexpr (std::is_same_v<T, Attrs>) {
      unpack(next, member.schema_);
      unpack(next, member.words_);
    } else if constexpr (std::is_same_v<T, std::vector<Attrs>>) {
      member.resize(*next++);
      for (Attrs& each : member) unpack(next, each);
    } else if constexpr (requires { member.push_back(0); }) {
      for (std::int64_t left = *next++; left > 0; --left) member.push_back(*next++);
    } else if constexpr (requires { member.has_value(); }) {
      member.reset();
      if (*next++ != 0) unpack(next, member.emplace());
    } else if constexpr (std::is_pointer_v<T> || std::is_floating_point_v<T>) {
      member = std::bit_cast<T>(*next++);
    } else {
      member = static_cast<T>(*next++);
    }
  }

  template <class T>
  static void show(AttrVisitor& visitor, const T& member) {
    if constexpr (std::is_same_v<T, bool>) {
      visitor.boolean(member);
    } else if constexpr (std::is_integral_v<T> || std::is_enum_v<T>) {
      visitor.integer(static_cast<std::int64_t>(member));
    } else if constexpr (std::is_floating_point_v<T>) {
      visitor.real(member);
    } else if constexpr (std::is_same_v<T, Dims>) {
      visitor.list(member);
    } else if constexpr (requires { member.has_value(); }) {
      member ? show(visitor, *member) : visitor.none();
    } else {
      visitor.none();
    }
  }

  template <class T>
  static void visit(const Attrs& attrs, AttrVisitor& visitor) {
    attrs.as<T>().with_members([&](const auto&... members) { (show(visitor, members), ...); });
  }

  template <class T>
  static constexpr Schema kSchema = {T::kNames, visit<T>};

  [[noreturn, gnu::cold, gnu::noinline]] static void wrong_struct(std::string_view names) {
    throw Error("internal error: a primitive was called without its attributes " +
                std::string(names) + ".");
  }

  const Schema* schema_ = nullptr;
  SmallVector<std::int64_t, 6> words_;
};

}  // namespace serrate::detail
