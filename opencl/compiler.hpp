// Builds OpenCL programs, through the disk cache.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "gpu/runtime/disk_cache.hpp"
#include "opencl/queue.hpp"
#include "program/engine.hpp"

namespace serrate::detail::opencl_engine {

// One source with one set of options, for one device.
class Build {
 public:
  // What the disk keeps. An object is linked each time that it is loaded.
  enum class Product : std::uint8_t { executable, object };

  Build(const Queue& queue, std::string source, std::string_view extra_options,
        Product product = Product::executable);

  // Null on a miss, which a binary that the driver refuses is too.
  OwnedProgram from_disk() const;
  // Keeps the result on disk. Throws ValueError with the compiler's log.
  OwnedProgram from_source(Counters& counters) const;

  // Text kept beside the binary, for what a driver knows only of a program built from source.
  std::optional<std::string> find_note() const { return cache_.find("note on " + key_); }
  void keep_note(std::string_view note) const { cache_.keep("note on " + key_, note); }

 private:
  Status build(const OwnedProgram& program) const;
  OwnedProgram link(const OwnedProgram& object, Status& status) const;
  void keep(const OwnedProgram& program) const;

  const Queue& queue_;
  Product product_;
  gpu::DiskCache cache_;
  std::string source_;
  std::string options_;
  std::string key_;
};

}  // namespace serrate::detail::opencl_engine
