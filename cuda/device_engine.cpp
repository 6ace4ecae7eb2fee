#include "cuda/device_engine.hpp"

#include <array>
#include <limits>
#include <utility>

#include "core/message.hpp"
#include "gpu/disk_cache.hpp"

namespace serrate::detail::cuda_engine {
namespace {

// A skeleton takes a few arguments besides the Program's.
constexpr int kMaxArguments = kMaxOperands + kMaxScalars + 8;

ContextHandle primary_context(int device) {
  ContextHandle context = nullptr;
  check(driver().context_retain(&context, device), "open the device");
  return context;
}

class LoadedModule final : public gpu::Module {
 public:
  LoadedModule(ContextHandle context, const std::string& cubin, const gpu::Source& source)
      : context_(context), functions_(source.kernels.size()) {
    const ContextScope scope(context);
    check(driver().module_load(&module_, cubin.data()), "load a kernel");
    for (std::size_t i = 0; i < functions_.size(); ++i) {
      check(driver().module_function(&functions_[i], module_, source.kernels[i]), "find a kernel");
    }
  }

  ~LoadedModule() override {
    clean_up(context_, [this] {
      driver().context_synchronize();  // Its kernels may still be queued.
      driver().module_unload(module_);
    });
  }

  FunctionHandle function(int kernel) const { return functions_[kernel]; }

 private:
  ContextHandle context_;
  ModuleHandle module_ = nullptr;
  std::vector<FunctionHandle> functions_;
};

// A copy from or to pinned memory returns before it is done.
Result then_wait(Result result, StreamHandle stream) {
  return result == kSuccess ? driver().stream_synchronize(stream) : result;
}

}  // namespace

DeviceEngine::DeviceEngine(int index, int device, const Compiler& compiler, int architecture)
    : compiler_(compiler),
      architecture_(architecture),
      context_(primary_context(device)),
      memory_(index, device, context_, counters) {}

template <class Work>
void DeviceEngine::submit(const gpu::Arguments& arguments, const char* action, Work work) {
  const ContextScope scope(context_);
  const Stream stream = Stream::current();
  for (const auto& [value, memory, access] : arguments) {
    if (memory.buffer != nullptr) device_buffer(*memory.buffer).history.order(stream, access);
  }
  check(work(stream.handle), action);
  const Use use = Use::of(stream);
  for (const auto& [value, memory, access] : arguments) {
    if (memory.buffer != nullptr) device_buffer(*memory.buffer).history.add(use, access);
  }
}

BufferPtr DeviceEngine::allocate(std::size_t bytes) {
  const ContextScope scope(context_);
  memory_.release_finished();
  return memory_.allocate(bytes);
}

BufferPtr DeviceEngine::borrow(void* data, std::size_t bytes, std::function<void()> release) {
  const ContextScope scope(context_);
  memory_.release_finished();
  return memory_.borrow(data, bytes, std::move(release));
}

void DeviceEngine::share(Buffer& buffer, std::uintptr_t stream) {
  const ContextScope scope(context_);
  DeviceMemory::share(device_buffer(buffer), Stream::of(stream));
}

void DeviceEngine::write(Memory to, const void* from, std::size_t bytes) {
  if (bytes == 0) return;
  submit({gpu::writes(to)}, "copy to the device", [&](StreamHandle stream) {
    return then_wait(driver().upload(address_of(to), from, bytes, stream), stream);
  });
}

void DeviceEngine::read(void* to, Memory from, std::size_t bytes) {
  if (bytes == 0) return;
  submit({gpu::reads(from)}, "copy from the device", [&](StreamHandle stream) {
    return then_wait(driver().download(to, address_of(from), bytes, stream), stream);
  });
}

void DeviceEngine::copy(Memory to, Memory from, std::size_t bytes) {
  if (bytes == 0) return;
  submit({gpu::reads(from), gpu::writes(to)}, "copy memory", [&](StreamHandle stream) {
    return driver().copy(address_of(to), address_of(from), bytes, stream);
  });
}

void DeviceEngine::zero(Memory to, std::size_t bytes) {
  submit({gpu::writes(to)}, "clear memory",
         [&](StreamHandle stream) { return driver().fill(address_of(to), 0, bytes, stream); });
}

void DeviceEngine::synchronize() {
  const ContextScope scope(context_);
  check(driver().context_synchronize(), "finish the queued work");
  memory_.release_finished();
}

void DeviceEngine::empty_cache() {
  const ContextScope scope(context_);
  memory_.trim();
}

std::int64_t DeviceEngine::bytes_cached() { return memory_.bytes_cached(); }

gpu::ModulePtr DeviceEngine::load(const gpu::Source& source) {
  const gpu::DiskCache cache;
  const std::string key = compiler_.cache_key(source.text, architecture_);
  std::optional<std::string> cubin = cache.find(key);
  if (!cubin) {
    cubin = compiler_.compile(source.text, architecture_);
    ++counters.compilations;
    cache.keep(key, *cubin);
  }
  return std::make_shared<LoadedModule>(context_, *cubin, source);
}

void DeviceEngine::launch(const gpu::Module& module, int kernel, gpu::Grid grid,
                          const gpu::Arguments& arguments) {
  if (grid.blocks > std::numeric_limits<std::int32_t>::max()) {
    fail<ValueError>("the operands need ", grid.blocks,
                     " CUDA blocks, more than a launch can have");
  }
  std::array<Address, kMaxArguments> addresses;
  std::array<const void*, kMaxArguments> parameters;
  for (std::size_t i = 0; i < arguments.size(); ++i) {
    const auto& [value, memory, access] = arguments[i];
    addresses[i] = memory.buffer != nullptr ? address_of(memory) : 0;
    parameters[i] = value.empty() ? static_cast<const void*>(&addresses[i]) : value.data();
  }
  submit(arguments, "launch a kernel", [&](StreamHandle stream) {
    return driver().launch(static_cast<const LoadedModule&>(module).function(kernel),
                           static_cast<unsigned>(grid.blocks), 1, 1, grid.threads, 1, 1, 0, stream,
                           const_cast<void**>(parameters.data()), nullptr);
  });
  ++counters.launches;
}

}  // namespace serrate::detail::cuda_engine
