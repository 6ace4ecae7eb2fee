// Loads drivers with dlopen, so that serrate links to none of them.
#pragma once

#include <dlfcn.h>

#include <string>

#include "core/message.hpp"

namespace serrate::detail {

// A shared library that stays open until the process ends.
class SharedLibrary {
 public:
  // `needed` names the oldest supported version, for the error about a missing symbol.
  SharedLibrary(const std::string& name, const char* needed)
      : name_(name), needed_(needed), handle_(::dlopen(name.c_str(), RTLD_NOW | RTLD_LOCAL)) {
    if (handle_ == nullptr) fail<DeviceUnavailableError>(::dlerror());
  }

  // Leaves `function` null if the library lacks it.
  template <class Function>
  void find(const char* symbol, Function*& function) const {
    function = reinterpret_cast<Function*>(::dlsym(handle_, symbol));
  }

  template <class Function>
  void require(const char* symbol, Function*& function) const {
    find(symbol, function);
    if (function == nullptr) {
      fail<DeviceUnavailableError>(name_, " has no ", symbol, "; ", needed_, " or later is needed");
    }
  }

 private:
  std::string name_;
  const char* needed_;
  void* handle_;
};

}  // namespace serrate::detail
