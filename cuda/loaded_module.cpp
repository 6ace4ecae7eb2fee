#include "cuda/loaded_module.hpp"

#include <map>
#include <mutex>
#include <utility>

#include "core/caller.hpp"

namespace serrate::detail::cuda_engine {
namespace {

struct DroppedModules {
  std::mutex mutex;
  std::map<ContextHandle, std::vector<ModuleHandle>> by_context;
};

DroppedModules& dropped_modules() {
  static DroppedModules& instance = *new DroppedModules;  // Modules can outlive statics.
  return instance;
}

}  // namespace

LoadedModule::LoadedModule(ContextHandle context, const std::string& cubin) : context_(context) {
  const ContextScope scope(context);
  if (current_caller() == nullptr) unload_dropped(context);
  const RelaxedCapture relaxed;
  check(driver().module_load(&module_, cubin.data()), "load a kernel");
}

LoadedModule::~LoadedModule() {
  if (is_in_graph_ || is_forked_child()) return;
  const std::scoped_lock lock(dropped_modules().mutex);
  dropped_modules().by_context[context_].push_back(module_);
}

void LoadedModule::unload_dropped(ContextHandle context) {
  std::unique_lock lock(dropped_modules().mutex);
  const auto modules = std::exchange(dropped_modules().by_context[context], {});
  lock.unlock();
  if (modules.empty()) return;
  check(driver().context_synchronize(), "finish the queued work");
  for (ModuleHandle module : modules) driver().module_unload(module);
}

Functions::Functions(ContextHandle context, const std::string& cubin, const gpu::Source& source)
    : Module(source.target), module(context, cubin), blocks(source.blocks) {
  const ContextScope scope(context);
  blocks.resize(source.kernels.size(), {source.target.threads});
  for (std::size_t i = 0; i < blocks.size(); ++i) {
    handles.push_back(module.find(source.kernels[i]));
    if (blocks[i].shared_bytes == 0) continue;
    check(driver().function_set(handles[i], kMaxDynamicShared, blocks[i].shared_bytes),
          "reserve shared memory");
  }
}

}  // namespace serrate::detail::cuda_engine
