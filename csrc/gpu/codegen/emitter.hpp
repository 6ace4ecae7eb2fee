// Turns a Program's instructions into C expressions. The kernel families arrange them.
#pragma once

#include <functional>
#include <set>
#include <span>
#include <string>
#include <string_view>

#include "gpu/codegen/target.hpp"
#include "program/launch.hpp"

namespace serrate::detail::gpu {

// The kernel type that stores a dtype: f32, i64, and so on. Half types are u16.
std::string_view type_name(DType dtype);

// A line that defines a constant for the skeletons.
std::string define(std::string_view name, std::int64_t value);

// How many elements of the Program's widest operand fit a 16-byte vector.
int vector_elements(const Program& program);

// What every source starts with.
std::string common_text(const Target& target);

// The types Stored and Number, which are a dtype and its compute type, and `widen` and `narrow`
// between them.
std::string number_types(DType dtype);

// A function for each op on a compute type, after that type's helpers and any others. In those, T
// is the type and `$` its name.
std::string op_functions(const std::set<Op>& ops, DType type, std::string_view helpers = "");

// What the instructions of a Program rely on: a function for each op, the types Pack_<type> of
// `columns` elements, and the struct Operands. Its members are in<n>, out<n>, ids<n> for each
// gathered one of `inputs`, `fault` if the Program checks, and scalar<n>. A kernel takes them in
// that order as OPERAND_PARAMETERS, and collects them with OPERAND_NAMES.
std::string declarations(const Program& program, int columns, const Target& target,
                         std::span<const SegmentOperand> inputs = {});

// Gives the C expression that stands for an instruction's value.
using Namer = std::function<std::string(int instruction)>;

// The value of any instruction but a reduction or scan. A load converts the stored element
// `loaded`. The others may use the variables `operands`, `position`, `length` and `segment`.
std::string expression(const Program& program, int index, const Namer& name,
                       const std::string& loaded);

// What a gather reads for a negative id, as `storage` holds it.
std::string missing_element(DType storage, const std::string& id);

// A value of its compute type, as `storage` holds it.
std::string to_storage(DType storage, const std::string& value);

// An op on the variables a, b and c of a compute type.
std::string op_expression(Op op, DType type);

// The function that computes an op on a compute type.
std::string function_name(Op op, DType type);

// What a reduction starts from.
std::string identity(Identity value, DType type);

}  // namespace serrate::detail::gpu
