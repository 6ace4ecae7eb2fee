// Traces a function of one pair into a Formula.
#pragma once

#include <functional>

#include "ops/attention/formula.hpp"

namespace serrate::detail {

// Runs `function` on 0-D stand-ins for the pairs of `q`. The ops in it that do not depend on the
// pair are then called as the caller's own, so its trace and tapes see them. The operands are
// appended to `inputs`, starting with `seeds` unless that is null. Throws TraceError if any other
// op is not elementwise or a lookup.
const Formula& trace_formula(const std::function<PairResults(const Pair&)>& function,
                             const Value& q, const ValuePtr& seeds, Inputs& inputs);

// What a user's score returned, as a value like `score`.
Array as_score(const Array& returned, const Array& score);

}  // namespace serrate::detail
