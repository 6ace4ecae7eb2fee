// Kernels that a user wrote, as an engine presents them. ops/user_kernel.cpp checks the arguments.
#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "core/buffer.hpp"
#include "serrate/dtype.hpp"

namespace serrate::detail {

struct KernelParameter {
  enum class Kind : std::uint8_t { value, pointer, const_pointer, unsupported };

  Kind kind = Kind::unsupported;
  // Of the value, or of what it points at. Nothing for other types: any tensor fits such a pointer.
  std::optional<DType> dtype;
  std::string declaration;  // For errors: "const float*".
};

// From a list such as "const float*, int".
std::vector<KernelParameter> parse_parameters(const std::string& list);

// The first `bytes` of `value`, or else `bytes` of contiguous memory.
struct KernelArgument {
  std::uint64_t value = 0;
  Memory memory;
  std::int64_t bytes = 0;
};

inline bool is_same_memory(const KernelArgument& a, const KernelArgument& b) {
  return a.memory.address() == b.memory.address() && a.bytes == b.bytes;
}

// Sizes are at least 1. Axes beyond `rank` have size 1.
struct KernelGrid {
  int rank = 1;
  std::array<std::int64_t, 3> groups = {1, 1, 1};
  std::array<std::int64_t, 3> group_size = {1, 1, 1};
};

struct GridLimits {
  std::array<std::int64_t, 3> groups = {};
  std::array<std::int64_t, 3> group_axes = {};
  std::int64_t group_size = 0;  // Over all axes.
};

// Throws ValueError, with the limit.
void check_grid(const KernelGrid& grid, const GridLimits& limits);

class UserKernel {
 public:
  UserKernel() = default;
  UserKernel(const UserKernel&) = delete;
  UserKernel& operator=(const UserKernel&) = delete;
  virtual ~UserKernel() = default;

  // `arguments` fit `parameters`. Throws ValueError, with the limit, for a grid that is too large.
  virtual void launch(const KernelGrid& grid, std::span<const KernelArgument> arguments) const = 0;

  std::vector<KernelParameter> parameters;
};

class UserModule {
 public:
  UserModule() = default;
  UserModule(const UserModule&) = delete;
  UserModule& operator=(const UserModule&) = delete;
  virtual ~UserModule() = default;

  // Null if there is none of that name. It stays valid after the module is dropped.
  virtual std::shared_ptr<const UserKernel> kernel(const std::string& name) const = 0;
};

}  // namespace serrate::detail
