// Checks a launch of a user's own CUDA or OpenCL kernel against the parameters that it declares.
#include "ops/user_kernel.hpp"

#include <algorithm>
#include <string>

#include "core/message.hpp"
#include "core/value.hpp"
#include "graph/trace.hpp"

namespace serrate::detail {
namespace {

using Kind = KernelParameter::Kind;

KernelGrid checked_grid(const UserLaunch& launch) {
  const Shape& groups = launch.groups;
  const Shape& group_size = launch.group_size;
  const auto is_positive = [](std::int64_t size) { return size > 0; };
  if (groups.empty() || groups.size() > 3 || groups.size() != group_size.size() ||
      std::ranges::min(groups) < 0 || !std::ranges::all_of(group_size, is_positive)) {
    fail<ValueError>(launch.name, ": groups and group_size must have the same 1 to 3 axes, from 0 ",
                     "and from 1, got ", format_shape(groups), " and ", format_shape(group_size),
                     ".");
  }
  KernelGrid grid = {.rank = static_cast<int>(groups.size())};
  std::ranges::copy(groups, grid.groups.begin());
  std::ranges::copy(group_size, grid.group_size.begin());
  return grid;
}

bool is_integral(DType dtype) { return !is_float(dtype) && dtype != DType::boolean; }

// Whether a pointer parameter accepts a tensor. A byte pointer accepts any dtype. A 16-bit integer
// pointer accepts half types, which CUDA C and OpenCL C lack without a header or an extension.
bool may_point_at(DType declared, DType given) {
  if (declared == given) return true;
  return is_integral(declared) &&
         (size_of(declared) == 1 ||
          (size_of(declared) == 2 && size_of(given) == 2 && is_float(given)));
}

// The sign of an integer type does not matter for a value that both hold.
bool may_pass(DType declared, TypedScalar given) {
  if (declared == given.dtype) return true;
  return is_integral(declared) && is_integral(given.dtype) &&
         size_of(declared) == size_of(given.dtype) &&
         given.bits >> (8 * size_of(declared) - 1) == 0;
}

// `lead` starts each error.
KernelArgument checked_scalar(const std::string& lead, const KernelParameter& parameter,
                              const UserArgument& given) {
  const auto* scalar = std::get_if<TypedScalar>(&given);
  if (scalar == nullptr) fail<TypeError>(lead, "so it takes a NumPy scalar, not a Tensor.");
  if (parameter.dtype && !may_pass(*parameter.dtype, *scalar)) {
    fail<TypeError>(lead, "but the scalar is ", scalar->dtype, ". Pass numpy.", *parameter.dtype,
                    "(value).");
  }
  return {.value = scalar->bits, .bytes = size_of(scalar->dtype)};
}

KernelArgument checked_tensor(const std::string& lead, const KernelParameter& parameter,
                              const UserArgument& given, Device device) {
  const auto* tensor = std::get_if<Tensor>(&given);
  if (tensor == nullptr) fail<TypeError>(lead, "so it takes a Tensor, not a scalar.");
  const Value& value = *value_of(*tensor);
  check_real("Binary", value);
  if (value.device != device) {
    fail<DeviceMismatchError>(lead, "but the tensor is on ", value.device, " and the kernel on ",
                              device, ". Move it with .to('", device, "').");
  }
  if (parameter.dtype && !may_point_at(*parameter.dtype, value.dtype)) {
    fail<TypeError>(lead, "but the tensor is ", value.dtype, ". Convert it with .astype(serrate.",
                    *parameter.dtype, ").");
  }
  if (!is_row_major(value)) {
    fail<ValueError>(lead, "but the tensor of shape ", format_shape(value.shape),
                     " is not contiguous. Copy it with asarray(x, copy=True).");
  }
  if (parameter.kind == Kind::pointer && value.access != Mutability::writable) {
    fail<ValueError>(lead, "but the tensor is read-only. Declare the parameter const.");
  }
  if (is_recorded(value)) {
    fail<TraceError>(lead, "but a gradient cannot flow through a Binary's kernel. Launch it in a ",
                     "Module that has a backward method.");
  }
  if (parameter.kind == Kind::pointer) ++value.buffer->version;
  return {.memory = value.memory(), .bytes = element_count(value) * size_of(value.dtype)};
}

std::vector<KernelArgument> checked_arguments(const UserKernel& kernel, const UserLaunch& launch) {
  if (launch.arguments.size() != kernel.parameters.size()) {
    std::string list;
    for (const auto& each : kernel.parameters)
      list += (list.empty() ? "" : ", ") + each.declaration;
    fail<TypeError>(launch.name, ": the kernel takes ", kernel.parameters.size(), " arguments (",
                    list, "), got ", launch.arguments.size(), ".");
  }
  std::vector<KernelArgument> arguments;
  for (std::size_t i = 0; i < kernel.parameters.size(); ++i) {
    const KernelParameter& parameter = kernel.parameters[i];
    const std::string lead =
        message(launch.name, ": parameter ", i, " is '", parameter.declaration, "', ");
    if (parameter.kind == Kind::unsupported) {
      fail<TypeError>(lead, "but only pointers into tensors, and numbers whose type is built in, ",
                      "can be passed. OpenCL does not see through a typedef; use a #define.");
    }
    arguments.push_back(parameter.kind == Kind::value
                            ? checked_scalar(lead, parameter, launch.arguments[i])
                            : checked_tensor(lead, parameter, launch.arguments[i], launch.device));
  }
  return arguments;
}

}  // namespace

void launch_user_kernel(const UserKernel& kernel, const UserLaunch& launch) {
  if (is_tracing()) {
    fail<TraceError>(launch.name, ": a fused function cannot launch a Binary's kernel. Call it ",
                     "outside the fused function.");
  }
  const KernelGrid grid = checked_grid(launch);
  const std::vector<KernelArgument> arguments = checked_arguments(kernel, launch);
  if (std::ranges::min(grid.groups) == 0) return;
  try {
    kernel.launch(grid, arguments);
  } catch (const ValueError& error) {
    fail<ValueError>(launch.name, ": ", error.what());
  }
}

}  // namespace serrate::detail
