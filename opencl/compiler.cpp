#include "opencl/compiler.hpp"

#include <utility>

#include "core/message.hpp"

namespace serrate::detail::opencl_engine {
namespace {

std::string options_for(const Limits& limits, std::string_view extra) {
  return message("-cl-std=CL1.2 -w ",
                 limits.exact_division ? "-cl-fp32-correctly-rounded-divide-sqrt " : "", extra);
}

}  // namespace

Build::Build(const Queue& queue, std::string source, std::string_view extra_options,
             Product product)
    : queue_(queue),
      product_(product),
      source_(std::move(source)),
      options_(options_for(queue.device.limits, extra_options)),
      key_(message(queue.device.identity, "\n", options_,
                   product == Product::object ? " as an object\n" : "\n", source_)) {}

Status Build::build(const OwnedProgram& program) const {
  if (product_ == Product::object) {
    return loader().compile(program.get(), 1, &queue_.device.handle, options_.c_str(), 0, nullptr,
                            nullptr, nullptr, nullptr);
  }
  return loader().build(program.get(), 1, &queue_.device.handle, options_.c_str(), nullptr,
                        nullptr);
}

// PoCL replaces a file in its own cache at each link, and fails if another process that is linking
// the same object removes that file first.
OwnedProgram Build::link(const OwnedProgram& object, Status& status) const {
  constexpr int kTries = 4;
  ProgramHandle input = object.get();
  for (int tried = 1;; ++tried) {
    OwnedProgram linked(loader().link(queue_.context, 1, &queue_.device.handle, nullptr, 1, &input,
                                      nullptr, nullptr, &status));
    if (status == kSuccess || tried == kTries) return linked;
  }
}

OwnedProgram Build::from_disk() const {
  const std::optional<std::string> binary = cache_.find(key_);
  if (!binary) return nullptr;
  const Size size = binary->size();
  const auto* bytes = reinterpret_cast<const unsigned char*>(binary->data());
  Status status = kSuccess;
  OwnedProgram program(loader().program_from_binary(queue_.context, 1, &queue_.device.handle, &size,
                                                    &bytes, nullptr, &status));
  if (status != kSuccess) return nullptr;
  if (product_ == Product::object) {
    program = link(program, status);
  } else {
    status = build(program);
  }
  return status == kSuccess ? std::move(program) : nullptr;
}

OwnedProgram Build::from_source(Counters& counters) const {
  const char* text = source_.c_str();
  OwnedProgram program(
      create("take a source", loader().program_from_source, queue_.context, 1, &text, nullptr));
  if (const Status status = build(program); status != kSuccess) {
    fail<ValueError>("the source does not compile for ", queue_.device.hardware.device, " (error ",
                     status, "):\n",
                     ask_text(loader().build_info, program.get(), queue_.device.handle, kBuildLog));
  }
  ++counters.compilations;
  keep(program);
  if (product_ == Product::executable) return program;
  Status status = kSuccess;
  OwnedProgram linked = link(program, status);
  check(status, "link a program");
  return linked;
}

// A driver need not give a binary, and then there is nothing to keep.
void Build::keep(const OwnedProgram& program) const {
  const auto fetch = [&program](Query query, auto& answer) {
    return loader().program_info(program.get(), query, sizeof answer, static_cast<void*>(&answer),
                                 nullptr) == kSuccess;
  };
  Size size = 0;
  if (!fetch(kBinarySizes, size) || size == 0) return;
  std::string binary(size, '\0');
  if (char* start = binary.data(); fetch(kBinaries, start)) cache_.keep(key_, binary);
}

}  // namespace serrate::detail::opencl_engine
