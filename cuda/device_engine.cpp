#include "cuda/device_engine.hpp"

#include <algorithm>
#include <array>
#include <limits>
#include <utility>
#include <vector>

#include "core/caller.hpp"
#include "core/message.hpp"
#include "cuda/attention/launch.hpp"
#include "cuda/join/launch.hpp"
#include "cuda/matmul/launch.hpp"
#include "cuda/user_module.hpp"
#include "gpu/runtime/disk_cache.hpp"

namespace serrate::detail::cuda_engine {
namespace {

ContextHandle primary_context(int device) {
  ContextHandle context = nullptr;
  check(driver().context_retain(&context, device), "open the device");
  return context;
}

struct StreamMark final : Mark {
  StreamMark(ContextHandle owner, int device) : context(owner) {
    const ContextScope scope(context);
    event = new_event(0);
    check(driver().event_record(event.get(), Stream::current(device).handle), "record an event");
  }

  bool reached() const override {
    const ContextScope scope(context);
    return has_happened(event);
  }

  void wait() const override {
    const ContextScope scope(context);
    check(driver().event_synchronize(event.get()), "finish the queued work");
  }

  double seconds_since(const Mark& earlier) const override {
    const ContextScope scope(context);
    float milliseconds = 0;
    const Event& start = static_cast<const StreamMark&>(earlier).event;
    check(driver().event_elapsed(&milliseconds, start.get(), event.get()), "time an operation");
    return 1e-3 * milliseconds;
  }

  ContextHandle context;
  Event event;
};

// A copy from or to pinned memory returns before it is done.
Result then_wait(Result result, StreamHandle stream) {
  return result == kSuccess ? driver().stream_synchronize(stream) : result;
}

// Whether a stream that `Stream::current` gave is being captured. Only a Caller's may be.
bool is_captured_in_scope(Stream stream) {
  return current_caller() != nullptr && !stream.is_legacy() && is_captured(stream.handle);
}

// A kernel's parameters may take 4 KB.
constexpr std::size_t kParcelBytes = 4000;
constexpr int kParcelThreads = 256;

gpu::Source parcel_source(gpu::Target target) {
  target.threads = kParcelThreads;
  return {
      message("struct Parcel { u8 bytes[", kParcelBytes, "]; };\n",
              "extern \"C\" __global__ void deliver(const Parcel parcel, i64 size, u8* to) {\n"
              "  for (int i = threadIdx.x; i < size; i += blockDim.x) to[i] = parcel.bytes[i];\n"
              "}\n"),
      {"deliver"},
      target};
}

}  // namespace

DeviceEngine::DeviceEngine(int index, int device, const Compiler& compiler, int architecture)
    : GpuEngine(attribute(device, kMultiprocessors)),
      index_(index),
      compiler_(compiler),
      chip_{architecture, attribute(device, kMaxBlockShared)},
      context_(primary_context(device)),
      memory_(index, device, context_, counters) {}

template <class Work>
bool DeviceEngine::submit(const gpu::Arguments& arguments, const char* action, Work work) {
  const ContextScope scope(context_);
  const Stream stream = Stream::current(index_);
  const auto for_each_buffer = [&arguments](auto visit) {
    for (const auto& [value, memory, access] : arguments) {
      if (memory.buffer == nullptr || device_buffer(*memory.buffer).is_unordered) continue;
      visit(device_buffer(*memory.buffer), access);
    }
  };
  if (is_captured_in_scope(stream)) {
    // The work runs when and where the graph is launched, so no history can hold it.
    for_each_buffer([&](DeviceBuffer& buffer, gpu::Access access) {
      buffer.history.order_capture(stream, access);
      if (!buffer.owner_stream) memory_.keep_for_graph(buffer, stream.handle);
    });
    check(work(stream.handle), action);
    return true;
  }
  for_each_buffer(
      [&](DeviceBuffer& each, gpu::Access access) { each.history.order(stream, access); });
  check(work(stream.handle), action);
  const Use use = Use::of(stream);
  for_each_buffer([&](DeviceBuffer& each, gpu::Access access) { each.history.add(use, access); });
  return false;
}

BufferPtr DeviceEngine::allocate(std::size_t bytes) {
  Caller* const caller = current_caller();
  const bool is_own = caller == nullptr || LastingMemory::is_wanted();
  if ((is_own || memory_.has_unfinished_drops()) && !is_capturing()) {
    const ContextScope scope(context_);
    memory_.resume_drops();
    memory_.release_finished();
    if (caller == nullptr) return memory_.allocate(bytes);
    const RelaxedCapture relaxed;  // Another thread may be capturing.
    if (is_own) return memory_.allocate(bytes);
  }
  // NOLINTNEXTLINE(clang-analyzer-core.NonNullParamChecker): only a Caller's stream is captured.
  return memory_.allocate_from(*caller, bytes);
}

BufferPtr DeviceEngine::borrow(void* data, std::size_t bytes, std::function<void()> release) {
  if (current_caller() != nullptr) {
    return memory_.borrow_from_caller(data, bytes, std::move(release));
  }
  const ContextScope scope(context_);
  memory_.release_finished();
  return memory_.borrow(data, bytes, std::move(release));
}

void DeviceEngine::share(Buffer& buffer, std::uintptr_t stream) {
  const ContextScope scope(context_);
  const bool is_callers = current_caller() != nullptr && stream == current_stream();
  DeviceMemory::share(device_buffer(buffer),
                      is_callers ? Stream::current(index_) : Stream::of(stream));
}

std::uintptr_t DeviceEngine::current_stream() {
  const ContextScope scope(context_);
  return reinterpret_cast<std::uintptr_t>(Stream::current(index_).handle);
}

bool DeviceEngine::is_capturing() {
  if (current_caller() == nullptr) return false;
  const ContextScope scope(context_);
  return is_captured_in_scope(Stream::current(index_));
}

void DeviceEngine::refuse_capture(const char* action) {
  if (!is_capturing()) return;
  fail<Error>("serrate cannot ", action, " while a CUDA graph is captured. Do that outside the ",
              "capture. For a size that depends on data, give a fixed one, such as max_length, or ",
              "keep the shape with where(mask, a, b).");
}

Buffer* DeviceEngine::new_polled_fault() {
  const ContextScope scope(context_);
  return memory_.allocate_pinned(sizeof(gpu::Fault));
}

void DeviceEngine::finish_stream() {
  submit({}, "finish the queued work",
         [](StreamHandle stream) { return driver().stream_synchronize(stream); });
}

void DeviceEngine::write_as_parameters(Memory to, std::span<const std::byte> bytes) {
  const gpu::ModulePtr module = module_for(nullptr, "parcel", parcel_source);
  std::array<std::byte, kParcelBytes> parcel = {};
  while (!bytes.empty()) {
    const auto size = static_cast<gpu::i64>(std::min(bytes.size(), kParcelBytes));
    std::copy_n(bytes.begin(), size, parcel.begin());
    launch(*module, 0, 1, {gpu::by_value(parcel), gpu::by_value(size), gpu::writes(to)});
    bytes = bytes.subspan(size);
    to.offset += size;
  }
}

void DeviceEngine::write(Memory to, const void* from, std::size_t bytes) {
  constexpr std::size_t kFewParcels = 4;
  constexpr std::size_t kSmallBytes = 1 << 14;
  if (bytes == 0) return;
  const std::span source(static_cast<const std::byte*>(from), bytes);
  if (current_caller() != nullptr && (bytes <= kFewParcels * kParcelBytes || is_capturing())) {
    return write_as_parameters(to, source);
  }
  submit({gpu::writes(to)}, "copy to the device", [&](StreamHandle stream) {
    if (bytes > kSmallBytes) {
      return then_wait(driver().upload(address_of(to), from, bytes, stream), stream);
    }
    const std::vector pageable(source.begin(), source.end());  // So it needs no wait.
    return driver().upload(address_of(to), pageable.data(), bytes, stream);
  });
}

void DeviceEngine::read(void* to, Memory from, std::size_t bytes) {
  if (bytes == 0) return;
  refuse_capture("read values or sizes back from the GPU");
  submit({gpu::reads(from)}, "copy from the device", [&](StreamHandle stream) {
    return then_wait(driver().download(to, address_of(from), bytes, stream), stream);
  });
  poll_faults();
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

MarkPtr DeviceEngine::mark() { return std::make_shared<StreamMark>(context_, index_); }

void DeviceEngine::follow(const Mark& mark) {
  const ContextScope scope(context_);
  const Event& event = static_cast<const StreamMark&>(mark).event;
  check(driver().stream_wait(Stream::current(index_).handle, event.get(), 0), "order two streams");
}

void DeviceEngine::synchronize() {
  refuse_capture("wait for the GPU");
  const ContextScope scope(context_);
  memory_.resume_drops();
  LoadedModule::unload_dropped(context_);
  check(driver().context_synchronize(), "finish the queued work");
  memory_.release_finished();
}

void DeviceEngine::empty_cache() {
  refuse_capture("empty its cache");
  const ContextScope scope(context_);
  memory_.trim();
}

std::int64_t DeviceEngine::bytes_cached() { return memory_.bytes_cached(); }

gpu::ModulePtr DeviceEngine::load(const gpu::Source& source) {
  const std::string key = compiler_.cache_key(source.text, architecture());
  const std::string cubin = gpu::DiskCache().find_or_make(key, [&] {
    std::string made = compiler_.compile(source.text, architecture());
    ++counters.compilations;
    return made;
  });
  return std::make_shared<Functions>(context_, cubin, source);
}

void DeviceEngine::run(const MatmulLaunch& matmul) {
  if (!suits_tensor_cores(matmul, chip_)) return GpuEngine::run(matmul);
  const ContextScope scope(context_);
  run_on_tensor_cores(*this, matmul, chip_);
}

void DeviceEngine::run(const AttentionLaunch& attention) {
  if (!suits_tensor_cores(attention, chip_)) return GpuEngine::run(attention);
  run_on_tensor_cores(*this, attention, chip_);
}

void DeviceEngine::join(const JoinLaunch& launch) { run_join(*this, launch); }

KernelGrid DeviceEngine::linear_grid(gpu::i64 blocks, int threads) {
  if (blocks > std::numeric_limits<std::int32_t>::max()) {
    fail<ValueError>("the operands need ", blocks, " CUDA blocks, more than a launch can have");
  }
  return {.groups = {blocks, 1, 1}, .group_size = {threads, 1, 1}};
}

void DeviceEngine::launch(const gpu::Module& module, int kernel, gpu::i64 blocks,
                          const gpu::Arguments& arguments) {
  const auto& functions = static_cast<const Functions&>(module);
  const gpu::BlockSize size = functions.blocks[kernel];
  launch_function(functions.module, functions.handles[kernel], linear_grid(blocks, size.threads),
                  arguments, size.shared_bytes);
}

void DeviceEngine::launch_function(const LoadedModule& module, FunctionHandle function,
                                   const KernelGrid& grid, const gpu::Arguments& arguments,
                                   unsigned shared_bytes) {
  SmallVector<Address, 16> addresses;
  for (const auto& [value, memory, access] : arguments) {
    addresses.push_back(memory.buffer != nullptr ? address_of(memory) : 0);
  }
  SmallVector<const void*, 16> parameters;
  for (std::size_t i = 0; i < arguments.size(); ++i) {
    const auto value = arguments[i].value;
    parameters.push_back(value.empty() ? static_cast<const void*>(&addresses[i]) : value.data());
  }
  const auto& blocks = grid.groups;
  const auto& threads = grid.group_size;
  const bool is_in_graph = submit(arguments, "launch a kernel", [&](StreamHandle stream) {
    return driver().launch(function, blocks[0], blocks[1], blocks[2], threads[0], threads[1],
                           threads[2], shared_bytes, stream, const_cast<void**>(parameters.data()),
                           nullptr);
  });
  if (is_in_graph) module.keep_for_graphs();
  ++counters.launches;
}

std::unique_ptr<const UserModule> DeviceEngine::compile(const std::string& source) {
  return compile_user_module(*this, source);
}

}  // namespace serrate::detail::cuda_engine
