// Writes attention's score Program as the functions that its kernels call:
//
//   head_values(operands, segment, head)    the HeadValues: what is the same for all of a head's
//   pairs scored(operands, of_head, score, query, key, is_seen)    a pair's score, slope and
//   dropout note_bad_index(operands, of_head)       notes the fault, if a pair that was seen had
//   one
#pragma once

#include <string>

#include "program/attention.hpp"

namespace serrate::detail::gpu {

// If it `approximates`, the ops that take the score itself are contracted, and use the functions of
// cuda/attention/kernels/fast_math.cuh.
std::string score_functions(const ScoreProgram& score, bool approximates);

}  // namespace serrate::detail::gpu
