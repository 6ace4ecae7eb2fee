#pragma once

#include <atomic>
#include <string>
#include <vector>

#include "cuda/streams.hpp"
#include "gpu/codegen/source.hpp"
#include "gpu/runtime/module_cache.hpp"

namespace serrate::detail::cuda_engine {

// A cubin on the device.
class LoadedModule {
 public:
  LoadedModule(ContextHandle context, const std::string& cubin);
  LoadedModule(const LoadedModule&) = delete;
  LoadedModule& operator=(const LoadedModule&) = delete;
  // Its kernels may still be queued, and a wait here could break a capture. So it stays loaded
  // until `unload_dropped`, or for good if a graph has one of its kernels.
  ~LoadedModule();

  // Waits for the context, which is current, if there is anything to unload.
  static void unload_dropped(ContextHandle context);

  void keep_for_graphs() const { is_in_graph_ = true; }

  // Null if it has no kernel with that symbol.
  FunctionHandle find(const char* symbol) const {
    const ContextScope scope(context_);
    const RelaxedCapture relaxed;  // The driver may load the kernel only now.
    FunctionHandle function = nullptr;
    const Result result = driver().module_function(&function, module_, symbol);
    if (result == kNotFound) return nullptr;
    check(result, "find a kernel");
    return function;
  }

 private:
  ContextHandle context_;
  ModuleHandle module_ = nullptr;
  mutable std::atomic<bool> is_in_graph_ = false;
};

// The kernels of a Source.
struct Functions final : gpu::Module {
  Functions(ContextHandle context, const std::string& cubin, const gpu::Source& source);

  LoadedModule module;
  std::vector<FunctionHandle> handles;
  std::vector<gpu::BlockSize> blocks;
};

}  // namespace serrate::detail::cuda_engine
