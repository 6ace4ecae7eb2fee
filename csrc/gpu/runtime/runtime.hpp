// All that a kernel family asks of a GPU. CUDA and OpenCL each implement it.
#pragma once

#include <cstddef>
#include <functional>
#include <string_view>

#include "gpu/codegen/source.hpp"
#include "gpu/runtime/arguments.hpp"
#include "gpu/runtime/faults.hpp"
#include "gpu/runtime/module_cache.hpp"

namespace serrate::detail::gpu {

class Runtime {
 public:
  Runtime(const Runtime&) = delete;
  Runtime& operator=(const Runtime&) = delete;

  // These four are those of Engine.
  virtual BufferPtr allocate(std::size_t bytes) = 0;
  virtual void write(Memory to, const void* from, std::size_t bytes) = 0;
  virtual void read(void* to, Memory from, std::size_t bytes) = 0;
  virtual bool is_capturing() { return false; }

  virtual void copy(Memory to, Memory from, std::size_t bytes) = 0;
  virtual void zero(Memory to, std::size_t bytes) = 0;
  virtual void launch(const Module& module, int kernel, i64 blocks, const Arguments& arguments) = 0;

  // From the cache, or else written for the device, with smaller blocks until they fit.
  template <class Write>
  ModulePtr module_for(const Program* program, std::string_view variant, const Write& source_for) {
    return modules_.get(program, variant, [&] { return load_fitting(source_for); });
  }

  int multiprocessors() const { return multiprocessors_; }
  const Target& target() const { return target_; }
  FaultRecords& faults() { return faults_; }

 protected:
  Runtime(int multiprocessors, const Target& target)
      : multiprocessors_(multiprocessors), target_(target) {}
  ~Runtime() = default;

  // Compiles a source after the engine's dialect header, or finds it on disk. Null if one of its
  // kernels turns out too large for the source's blocks.
  virtual ModulePtr load(const Source& source) = 0;
  // A zeroed Fault that the host can read in place while kernels run, or null if the framework has
  // no such memory. It is never freed, since a captured graph may refer to it.
  virtual Buffer* new_polled_fault() { return nullptr; }
  // Waits for this thread's stream, if the framework has polled faults.
  virtual void finish_stream() {}

 private:
  friend class FaultRecords;
  static constexpr std::size_t kMaxModules = 1024;

  ModulePtr load_fitting(const std::function<Source(const Target&)>& source_for);

  int multiprocessors_;
  Target target_;
  ModuleCache modules_{kMaxModules};
  FaultRecords faults_{*this};
};

}  // namespace serrate::detail::gpu
