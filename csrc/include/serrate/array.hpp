#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <type_traits>
#include <utility>
#include <variant>
#include <vector>

#include "serrate/device.hpp"
#include "serrate/dtype.hpp"
#include "serrate/export.hpp"
#include "serrate/scalar.hpp"

namespace serrate {

using Shape = std::vector<std::int64_t>;

/// Stands for a ragged axis in a shape.
inline constexpr std::int64_t kRagged = -1;
inline constexpr int kMaxRank = 32;
inline constexpr int kMaxRaggedAxes = 8;

namespace detail {

struct Value;
using ValuePtr = std::shared_ptr<const Value>;

// A shared reference to a value. Copying one copies no data.
class SERRATE_API Handle {
 public:
  explicit Handle(ValuePtr value) : value_(std::move(value)) {}
  // Throws ValueError if the handle has been moved from.
  friend const ValuePtr& value_of(const Handle& handle);

 private:
  ValuePtr value_;
};

const ValuePtr& value_of(const Handle& handle);

}  // namespace detail

/// A Tensor or a Ragged. Ops take and give this, and it converts to whichever it holds.
class SERRATE_API Array : public detail::Handle {
 public:
  using Handle::Handle;

  Device device() const;
  bool is_ragged() const;
  /// How many there are. They follow axis 0, so this is also the index of the innermost.
  int ragged_axes() const;
  DType dtype() const;
  int ndim() const;
  /// The size of one axis, or kRagged. Under `fuse`, one that depends on data is refused.
  std::int64_t size(int axis) const;
  Shape shape() const;

  /// This array on `device`: a copy, or itself if it is there already.
  Array to(Device device) const;

  /// The only element, converted to T.
  template <class T>
  T item() const {
    T value{};
    read(&value, 1, dtype_of<T>());
    return value;
  }
  /// All elements in row-major order, converted to T, from any device.
  template <class T>
    requires(!std::is_same_v<T, bool>)
  std::vector<T> to_vector() const {
    std::vector<T> values(static_cast<std::size_t>(element_count()));
    read(values.data(), element_count(), dtype_of<T>());
    return values;
  }
  std::int64_t element_count() const;

 private:
  void read(void* to, std::int64_t count, DType dtype) const;
};

/// A strided dense array on one device.
class SERRATE_API Tensor : public Array {
 public:
  /// Throws TypeError for a Ragged.
  Tensor(Array array);  // NOLINT(*-explicit-*)

  /// In elements. They may be negative or 0.
  Shape strides() const;
  /// Whether the elements lie in row-major order with no gaps. Those of a `copy` do.
  bool is_contiguous() const;

  /// The first element of a CPU tensor whose dtype stores T. It is valid while any tensor shares
  /// the memory. With `void`, any dtype will do.
  template <class T = void>
  const T* data() const {
    return static_cast<const T*>(address(stored_as<T>(), false));
  }
  /// The same for writing. Throws ValueError if the tensor is read-only.
  template <class T = void>
  T* mutable_data() const {
    return static_cast<T*>(address(stored_as<T>(), true));
  }

 private:
  template <class T>
  static constexpr std::optional<DType> stored_as() {
    if constexpr (std::is_void_v<T>) {
      return {};
    } else {
      return dtype_of<T>();
    }
  }
  void* address(std::optional<DType> expected, bool writes) const;
};

/// The validated, immutable lengths of a batch's segments.
class SERRATE_API Segments : public detail::Handle {
 public:
  using Handle::Handle;

  static Segments from_lengths(const Tensor& lengths);
  static Segments from_lengths(const std::vector<std::int64_t>& lengths);
  static Segments from_offsets(const Tensor& offsets);
  static Segments from_offsets(const std::vector<std::int64_t>& offsets);

  Device device() const;
  /// The number of segments.
  std::int64_t size() const;
  /// The number of rows.
  std::int64_t total() const;
  std::int64_t max_length() const;
  Tensor offsets() const;
  Tensor lengths() const;
  /// The offsets as int32, for variable-length attention kernels. Throws OverflowError beyond that.
  Tensor cu_seqlens() const;
  Segments to(Device device) const;

  /// Compares lengths, on whichever devices they are.
  bool operator==(const Segments& other) const;
};

/// A batch of variable-length segments, with shape (B, kRagged, trailing...). A nested one has more
/// ragged axes, as in (B, kRagged, kRagged, trailing...), and its values are a Ragged too.
class SERRATE_API Ragged : public Array {
 public:
  /// Throws TypeError for a Tensor.
  Ragged(Array array);  // NOLINT(*-explicit-*)
  /// Shares `values`, whose axis 0 the segments divide. They follow it to its device.
  Ragged(const Array& values, const Segments& segments);

  /// A view with one ragged axis less. For a nested batch, ask for a Ragged or an Array.
  template <std::derived_from<Array> Kind = Tensor>
  Kind values() const {
    return any_values();
  }
  /// A view of all rows, at any depth.
  Tensor flat_values() const;
  /// Those of axis 1.
  Segments segments() const;
  Ragged with_values(const Array& values) const;
  Ragged with_flat_values(const Array& values) const;

  /// A view of one segment. Negative indices count from the end. A nested batch's is a Ragged,
  /// which `index` gives.
  Tensor operator[](std::int64_t index) const;
  /// `count` consecutive batches with near-equal numbers of rows.
  std::vector<Ragged> split(std::int64_t count) const;

 private:
  Array any_values() const;
};

/// What an elementwise op takes: an array or a number.
class Operand {
 public:
  Operand(Array array) : content_(std::move(array)) {}  // NOLINT(*-explicit-*)
  Operand(Scalar scalar) : content_(scalar) {}          // NOLINT(*-explicit-*)
  template <class T>
    requires std::is_arithmetic_v<T>
  Operand(T number) : content_(Scalar(number)) {}  // NOLINT(*-explicit-*)

  /// Null if it is the other kind.
  const Array* array() const { return std::get_if<Array>(&content_); }
  const Scalar* scalar() const { return std::get_if<Scalar>(&content_); }

 private:
  std::variant<Array, Scalar> content_;
};

}  // namespace serrate
