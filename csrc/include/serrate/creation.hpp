#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <vector>

#include "serrate/array.hpp"

namespace serrate {

/// A tensor whose elements are not set.
SERRATE_API Tensor empty(const Shape& shape, DType dtype = DType::float32, Device device = {});
SERRATE_API Tensor zeros(const Shape& shape, DType dtype = DType::float32, Device device = {});
SERRATE_API Tensor ones(const Shape& shape, DType dtype = DType::float32, Device device = {});
/// The default dtype is bool, int64 or float32, by the kind of `value`.
SERRATE_API Tensor full(const Shape& shape, Scalar value, std::optional<DType> dtype = {},
                        Device device = {});
/// An array with the shape and segments of `like`, and by default its dtype and device.
SERRATE_API Array full_like(const Array& like, Scalar value, std::optional<DType> dtype = {},
                            std::optional<Device> device = {});
inline Array zeros_like(const Array& like, std::optional<DType> dtype = {},
                        std::optional<Device> device = {}) {
  return full_like(like, 0, dtype, device);
}
inline Array ones_like(const Array& like, std::optional<DType> dtype = {},
                       std::optional<Device> device = {}) {
  return full_like(like, 1, dtype, device);
}
/// Its elements may be anything.
inline Array empty_like(const Array& like, std::optional<DType> dtype = {},
                        std::optional<Device> device = {}) {
  return zeros_like(like, dtype, device);
}

/// start, start + step, ..., up to but not including `stop`.
SERRATE_API Tensor arange(Scalar start, Scalar stop, Scalar step = 1,
                          std::optional<DType> dtype = {}, Device device = {});
struct LinspaceOptions {
  DType dtype = DType::float32;
  Device device = {};
  bool endpoint = true;  ///< Whether `stop` is the last number, or else the one after it.
};
/// `count` evenly spaced numbers from `start`.
SERRATE_API Tensor linspace(double start, double stop, std::int64_t count,
                            const LinspaceOptions& options = {});
/// Ones on the k-th diagonal.
SERRATE_API Tensor eye(std::int64_t rows, std::int64_t columns, std::int64_t k = 0,
                       DType dtype = DType::float32, Device device = {});

/// A copy of row-major host memory.
SERRATE_API Tensor from_host(const void* data, const Shape& shape, DType dtype, Device device = {});

template <class T>
Tensor asarray(const std::vector<T>& values, Device device = {}) {
  return from_host(values.data(), {std::ssize(values)}, dtype_of<T>(), device);
}

/// A copy of some sequences, as a batch of shape (B, kRagged).
template <class T>
Ragged ragged(const std::vector<std::vector<T>>& sequences, Device device = {}) {
  std::vector<T> values;
  std::vector<std::int64_t> lengths;
  lengths.reserve(sequences.size());
  for (const std::vector<T>& each : sequences) {
    values.insert(values.end(), each.begin(), each.end());
    lengths.push_back(std::ssize(each));
  }
  return {asarray(values, device), Segments::from_lengths(lengths)};
}

struct BorrowOptions {
  std::optional<Shape> strides;  ///< In elements. The default is row-major.
  bool read_only = false;
};

/// Wraps existing memory with no copy. `deleter` runs once serrate is done with it; if this call
/// throws, the memory stays the caller's.
SERRATE_API Tensor borrow(void* pointer, const Shape& shape, DType dtype, Device device = {},
                          std::function<void()> deleter = {}, const BorrowOptions& options = {});

}  // namespace serrate
