// Launching users' own kernels, once their arguments are checked against the kernel's parameters.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>
#include <variant>

#include "program/user_kernel.hpp"
#include "serrate/array.hpp"

namespace serrate::detail {

struct TypedScalar {
  DType dtype;
  std::uint64_t bits;  // In the low bytes.
};

using UserArgument = std::variant<Tensor, TypedScalar>;

struct UserLaunch {
  std::string_view name;
  Device device;
  Shape groups;
  Shape group_size;
  std::span<const UserArgument> arguments;
};

void launch_user_kernel(const UserKernel& kernel, const UserLaunch& launch);

}  // namespace serrate::detail
