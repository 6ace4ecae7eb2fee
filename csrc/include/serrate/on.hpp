// Arrays with the device in their type. on_ops.hpp has their ops.
#pragma once

#include <concepts>
#include <cstdint>
#include <type_traits>
#include <utility>
#include <vector>

#include "serrate/array.hpp"
#include "serrate/error.hpp"

namespace serrate {

struct Cpu {
  static constexpr Device device = cpu();
};
template <int Index = 0>
  requires(Index >= 0)
struct Cuda {
  static constexpr Device device = cuda(Index);
};
template <int Index = 0>
  requires(Index >= 0)
struct OpenCL {
  static constexpr Device device = opencl(Index);
};

/// Cpu, Cuda<i> or OpenCL<i>.
template <class D>
concept DeviceType = std::same_as<decltype(D::device), const Device>;

/// A Tensor on device D; or a Ragged, or an Array that may be either. It never becomes untyped on
/// its own, since untyped ops take any mix of devices.
template <DeviceType D, std::derived_from<Array> Kind = Tensor>
class On {
  static constexpr bool kIsRagged = std::same_as<Kind, Ragged>;

 public:
  /// Shares `array`. Throws DeviceMismatchError if it is elsewhere, and TypeError if it is not a
  /// Kind.
  explicit On(Array array) : array_(std::move(array)) {
    if (array_.device() == D::device) return;
    throw DeviceMismatchError("On: the type says " + to_string(D::device) +
                              ", but the array is on " + to_string(array_.device()) +
                              ". Copy it there with .to(device).");
  }
  /// Converts as Array does: to one always, and from one to the Kind that it holds.
  template <class Other>
    requires std::same_as<Kind, Array> || std::same_as<Other, Array>
  On(const On<D, Other>& other) : array_(other.untyped()) {}  // NOLINT(*-explicit-*)
  /// Shares `values`. The segments may be on any device.
  template <class Inner>
  On(const On<D, Inner>& values, const Segments& segments)
    requires(kIsRagged)
      : array_(values.untyped(), segments) {}

  /// The same array, whose device is checked at run time only.
  Kind untyped() const { return array_; }

  /// This array on E: a copy, or itself if it is there already.
  template <DeviceType E>
  [[nodiscard]] On<E, Kind> to() const& {
    return On<E, Kind>(array_.to(E::device));
  }
  /// The same, but any later use of this handle throws ValueError. If it throws, nothing is lost.
  template <DeviceType E>
  [[nodiscard]] On<E, Kind> to() && {
    On<E, Kind> result = std::as_const(*this).template to<E>();
    const Kind consumed = std::move(array_);
    return result;
  }

  Device device() const { return array_.device(); }
  bool is_ragged() const { return array_.is_ragged(); }
  int ragged_axes() const { return array_.ragged_axes(); }
  DType dtype() const { return array_.dtype(); }
  int ndim() const { return array_.ndim(); }
  std::int64_t size(int axis) const { return array_.size(axis); }
  Shape shape() const { return array_.shape(); }
  std::int64_t element_count() const { return array_.element_count(); }
  template <class T>
  T item() const {
    return array_.template item<T>();
  }
  template <class T>
  std::vector<T> to_vector() const {
    return array_.template to_vector<T>();
  }

  template <class Inner = Tensor>
  On<D, Inner> values() const
    requires kIsRagged
  {
    return On<D, Inner>(array_.template values<Array>());
  }
  On<D> flat_values() const
    requires kIsRagged
  {
    return On<D>(array_.flat_values());
  }
  Segments segments() const
    requires kIsRagged
  {
    return array_.segments();
  }
  template <class Inner>
  On with_values(const On<D, Inner>& values) const
    requires kIsRagged
  {
    return On(array_.with_values(values.untyped()));
  }
  template <class Inner>
  On with_flat_values(const On<D, Inner>& values) const
    requires kIsRagged
  {
    return On(array_.with_flat_values(values.untyped()));
  }
  On<D> operator[](std::int64_t index) const
    requires kIsRagged
  {
    return On<D>(array_[index]);
  }
  std::vector<On> split(std::int64_t count) const
    requires kIsRagged
  {
    const std::vector<Ragged> parts = array_.split(count);
    return std::vector<On>(parts.begin(), parts.end());
  }

 private:
  Kind array_;
};

}  // namespace serrate
