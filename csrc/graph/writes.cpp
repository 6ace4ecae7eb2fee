// In-place writes: recorded under a trace, and otherwise done at once.
#include "graph/writes.hpp"

#include "core/message.hpp"
#include "graph/memory.hpp"
#include "graph/tape.hpp"
#include "graph/trace.hpp"

namespace serrate::detail {

void check_writable(std::string_view op, const Value& value) {
  if (value.access != Mutability::writable) {
    fail<ValueError>(op, ": the array of shape ", format_shape(value.shape),
                     " is read-only, or a broadcast view. Write to a copy instead.");
  }
}

void overwrite(const ValuePtr& target, const ValuePtr& source) {
  Tape::before_write(target, *source);
  if (Tracer* tracer = Tracer::active()) {
    tracer->write(target, source);
  } else if (element_count(*target) > 0) {
    ++target->buffer->version;
    copy_into(*target, *source);
  }
  Tape::follow_as(target, *source);
}

}  // namespace serrate::detail
