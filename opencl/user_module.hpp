#pragma once

#include <memory>
#include <string>

#include "opencl/memory.hpp"
#include "program/user_kernel.hpp"

namespace serrate::detail::opencl_engine {

std::unique_ptr<const UserModule> compile_user_module(const Queue& queue, DeviceMemory& memory,
                                                      Counters& counters,
                                                      const std::string& source);

}  // namespace serrate::detail::opencl_engine
