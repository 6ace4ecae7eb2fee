#pragma once

#include <exception>
#include <string>
#include <utility>

#include "serrate/export.hpp"

namespace serrate {

/// The base of everything serrate throws. Python raises each class under its own name, and this
/// one as RuntimeError.
class SERRATE_API Error : public std::exception {
 public:
  explicit Error(std::string message) : message_(std::move(message)) {}
  const char* what() const noexcept override { return message_.c_str(); }
  /// Puts "context: " before the message.
  void add_context(const std::string& context) { message_ = context + ": " + message_; }

 private:
  std::string message_;
};

class SERRATE_API ValueError : public Error {
  using Error::Error;
};
class SERRATE_API TypeError : public Error {
  using Error::Error;
};
class SERRATE_API IndexError : public Error {
  using Error::Error;
};
class SERRATE_API OverflowError : public Error {
  using Error::Error;
};
class SERRATE_API MemoryError : public Error {
  using Error::Error;
};
class SERRATE_API BufferError : public Error {
  using Error::Error;
};
/// An axis is out of range. As in NumPy, Python can catch it as an IndexError too.
class SERRATE_API AxisError : public ValueError {
  using ValueError::ValueError;
};
/// An op was given operands on two devices.
class SERRATE_API DeviceMismatchError : public ValueError {
  using ValueError::ValueError;
};
/// A device is missing or cannot be opened.
class SERRATE_API DeviceUnavailableError : public Error {
  using Error::Error;
};
/// A function under `fuse` asked for something that is not known while it is traced.
class SERRATE_API TraceError : public TypeError {
  using TypeError::TypeError;
};

}  // namespace serrate
