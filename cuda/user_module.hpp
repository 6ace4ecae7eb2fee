#pragma once

#include <memory>
#include <string>

#include "program/user_kernel.hpp"

namespace serrate::detail::cuda_engine {

class DeviceEngine;

std::unique_ptr<const UserModule> compile_user_module(DeviceEngine& engine,
                                                      const std::string& source);

}  // namespace serrate::detail::cuda_engine
