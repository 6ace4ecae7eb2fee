// Keeps a daemon thread from running destructors while Python shuts down.
//
// Such a thread is ended by `pthread_exit` when it next asks for the GIL: at the end of an op, or
// anywhere in Python code that the bindings call. That unwinds its stack, which would free Python
// objects without the GIL, or abort at a `noexcept`. Python 3.14 lets the thread sleep instead, and
// this does the same on every version. The linker puts it in place of the routine that the unwinder
// calls for each frame of this module, so no call needs a guard of its own.
#include <unistd.h>
#include <unwind.h>

#include <cstdint>

// NOLINTBEGIN(*-reserved-identifier, *-identifier-naming): the linker chooses these names.
extern "C" {

_Unwind_Reason_Code __real___gxx_personality_v0(int, _Unwind_Action, std::uint64_t,
                                                _Unwind_Exception*, _Unwind_Context*);

_Unwind_Reason_Code __wrap___gxx_personality_v0(int version, _Unwind_Action actions,
                                                std::uint64_t kind, _Unwind_Exception* exception,
                                                _Unwind_Context* context) {
  if ((actions & _UA_FORCE_UNWIND) != 0) {
    while (true) ::pause();
  }
  return __real___gxx_personality_v0(version, actions, kind, exception, context);
}
}
// NOLINTEND(*-reserved-identifier, *-identifier-naming)
