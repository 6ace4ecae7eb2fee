// The thread-local state behind CallerScope and LastingMemory.
#include "core/caller.hpp"

#include <utility>

namespace serrate {
namespace {

thread_local Caller* innermost_caller = nullptr;
thread_local int lasting_depth = 0;

}  // namespace

CallerScope::CallerScope(Caller& caller) : outer_(std::exchange(innermost_caller, &caller)) {}
CallerScope::~CallerScope() { innermost_caller = outer_; }

Caller* detail::current_caller() { return innermost_caller; }

detail::LastingMemory::LastingMemory() { ++lasting_depth; }
detail::LastingMemory::~LastingMemory() { --lasting_depth; }
bool detail::LastingMemory::is_wanted() { return lasting_depth > 0; }

}  // namespace serrate
