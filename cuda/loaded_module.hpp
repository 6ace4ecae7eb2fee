#pragma once

#include <string>
#include <vector>

#include "cuda/streams.hpp"
#include "gpu/module_cache.hpp"
#include "gpu/source.hpp"

namespace serrate::detail::cuda_engine {

// A cubin on the device.
class LoadedModule {
 public:
  LoadedModule(ContextHandle context, const std::string& cubin) : context_(context) {
    const ContextScope scope(context);
    check(driver().module_load(&module_, cubin.data()), "load a kernel");
  }
  LoadedModule(const LoadedModule&) = delete;
  LoadedModule& operator=(const LoadedModule&) = delete;

  ~LoadedModule() {
    clean_up(context_, [this] {
      driver().context_synchronize();  // Its kernels may still be queued.
      driver().module_unload(module_);
    });
  }

  // Null if it has no kernel with that symbol.
  FunctionHandle find(const char* symbol) const {
    const ContextScope scope(context_);
    FunctionHandle function = nullptr;
    const Result result = driver().module_function(&function, module_, symbol);
    if (result == kNotFound) return nullptr;
    check(result, "find a kernel");
    return function;
  }

 private:
  ContextHandle context_;
  ModuleHandle module_ = nullptr;
};

// The kernels of a Source.
struct Functions final : gpu::Module {
  Functions(ContextHandle context, const std::string& cubin, const gpu::Source& source)
      : Module(source.target), module(context, cubin) {
    for (const char* name : source.kernels) handles.push_back(module.find(name));
  }

  LoadedModule module;
  std::vector<FunctionHandle> handles;
};

}  // namespace serrate::detail::cuda_engine
