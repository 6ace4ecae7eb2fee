// Chooses each value's lanes from the range of its arguments.
#include "cpu/interpreter/narrow_lanes.hpp"

#include <algorithm>
#include <array>
#include <map>
#include <optional>
#include <utility>

#include "cpu/interpreter/plan.hpp"
#include "program/ranges.hpp"
#include "program/schedule.hpp"

namespace serrate::detail::cpu {
namespace {

struct Bounds {
  std::int64_t low;
  std::int64_t high;
};

Bounds bounds_of(DType dtype) {
  if (!is_narrow(dtype)) return {INT64_MIN, INT64_MAX};
  const int bits = dtype == DType::boolean ? 1 : 8 * size_of(dtype);
  const std::int64_t low = is_signed_integer(dtype) ? -(1 << (bits - 1)) : 0;
  return {low, low + (1 << bits) - 1};
}

bool is_truth(const Instruction& instruction) {
  return instruction.kind == Kind::apply && gives_bool(info(instruction.op).rule);
}

// Values are numbered as in the old Program, unless they are called new.
class Narrower {
 public:
  explicit Narrower(const Program& program)
      : old_(program), wrapped_to_(program.instructions.size()) {
    const auto note = [this](int value, DType dtype) {
      std::optional<DType>& known = wrapped_to_[value];
      known = known.value_or(dtype) == dtype ? dtype : DType::int32;
    };
    for (const Instruction& reader : program.instructions) {
      for (const int arg : reader.args) {
        if (arg >= 0) note(arg, reader.kind == Kind::narrow ? reader.storage : DType::int32);
      }
    }
    for (const Store& store : program.stores) note(store.value, store.storage);
  }

  std::unique_ptr<Program> finish() && {
    for (int value = 0; value < std::ssize(old_.instructions); ++value) {
      renamed_.push_back(rewrite(value));
    }
    for (Store store : old_.stores) {
      store.value = stored(store);
      new_->stores.push_back(store);
    }
    if (std::ranges::none_of(new_->instructions, is_narrow, &Instruction::type)) return nullptr;
    sort_into_passes(*new_);
    return std::move(new_);
  }

 private:
  const Instruction& held(int value) const { return new_->instructions[renamed_[value]]; }

  int add(const Instruction& instruction) {
    new_->instructions.push_back(instruction);
    return static_cast<int>(new_->instructions.size()) - 1;
  }

  int cast(int value, DType type) {
    const auto [found, is_first] = casts_.try_emplace({renamed_[value], type});
    if (is_first) {
      found->second = add({.kind = Kind::cast,
                           .type = type,
                           .level = held(value).level,
                           .args = {renamed_[value], -1, -1}});
    }
    return found->second;
  }

  int as_type(int value, DType type) {
    return held(value).type == type ? renamed_[value] : cast(value, type);
  }

  // A wide row counts as unbounded, since narrowing it would cost more than it saves.
  Bounds bounds(int value) const {
    const Instruction& source = held(value);
    if (source.level != Level::uniform || source.type != DType::int32) {
      return bounds_of(source.type);
    }
    if (source.kind == Kind::literal) {
      return {static_cast<std::int32_t>(source.bits), static_cast<std::int32_t>(source.bits)};
    }
    if (is_truth(source)) return bounds_of(DType::boolean);
    const bool is_stored = source.kind == Kind::scalar || source.kind == Kind::narrow;
    return bounds_of(is_stored ? source.storage : source.type);
  }

  // The narrowest lanes that give the op's result, or as much of it as its readers keep.
  std::optional<DType> lanes_for(int value) const {
    const auto [op, args] = std::pair(old_.instructions[value].op, old_.instructions[value].args);
    const auto is_of_segment = [this](int arg) {
      return arg >= 0 && held(arg).level == Level::segment;
    };
    if (std::ranges::any_of(args, is_of_segment)) return {};
    const auto fit = [&](DType lanes) {
      const auto [low, high] = bounds_of(lanes);
      return std::all_of(args.begin() + (op == Op::where ? 1 : 0), args.end(), [&](int arg) {
        return arg < 0 || (bounds(arg).low >= low && bounds(arg).high <= high);
      });
    };
    const bool is_exact = gives_bool(info(op).rule) || stays_in_range(op) ||
                          ((op == Op::add || op == Op::multiply) && fit(DType::boolean));
    for (const DType lanes :
         {DType::boolean, DType::uint8, DType::int8, DType::uint16, DType::int16}) {
      if ((is_exact || wrapped_to_[value] == lanes) && fit(lanes) &&
          apply_kernel(old_, old_.instructions[value], lanes) != nullptr) {
        return lanes;
      }
    }
    return {};
  }

  // The new narrow value that a reduction can read in place of its argument, or -1.
  int narrow_rows(const Instruction& reduction) {
    constexpr std::array kSelecting = {Reducer::max, Reducer::min, Reducer::argmax,
                                       Reducer::argmin};
    int rows = reduction.args[0];
    if (reduction.reducer == Reducer::sum) {
      const Instruction& widened = old_.instructions[rows];
      if (widened.kind != Kind::cast || widened.level != Level::row || is_float(widened.type) ||
          size_of(widened.type) != 8) {
        return -1;
      }
      rows = widened.args[0];
      if (is_truth(held(rows))) return as_type(rows, DType::boolean);
    } else if (std::ranges::count(kSelecting, reduction.reducer) == 0) {
      return -1;
    }
    return is_narrow(held(rows).type) ? renamed_[rows] : -1;
  }

  // Returns the new value.
  int rewrite(int value) {
    Instruction instruction = old_.instructions[value];
    const Kind kind = instruction.kind;
    std::optional<DType> lanes;
    if (instruction.level == Level::row) {
      if (kind == Kind::narrow && is_narrow(instruction.storage)) {
        return as_type(instruction.args[0], instruction.storage);
      }
      if (kind == Kind::load && is_narrow(instruction.storage)) lanes = instruction.storage;
      if (kind == Kind::apply) lanes = lanes_for(value);
    } else if (const int rows = kind == Kind::reduce ? narrow_rows(instruction) : -1; rows >= 0) {
      instruction.args[0] = rows;
      return add(instruction);
    }
    for (int i = 0; i < 3 && instruction.args[i] >= 0; ++i) {
      int& arg = instruction.args[i];
      const bool is_condition = lanes && instruction.op == Op::where && i == 0;
      arg =
          as_type(arg, is_condition ? DType::boolean : lanes.value_or(old_.instructions[arg].type));
    }
    if (lanes) instruction.type = is_truth(instruction) ? DType::boolean : *lanes;
    return add(instruction);
  }

  int stored(const Store& store) {
    const Instruction& source = held(store.value);
    const bool is_fill = source.level == Level::uniform && store.level == Level::row;
    if (is_fill && is_narrow(store.storage)) return as_type(store.value, store.storage);
    if (!is_narrow(source.type)) return renamed_[store.value];
    if (!is_narrow(store.storage)) return as_type(store.value, DType::int32);
    // A stored bool is 0 or 1.
    const bool is_any_byte = source.kind == Kind::load && source.type == DType::boolean;
    return is_any_byte ? cast(store.value, store.storage) : as_type(store.value, store.storage);
  }

  const Program& old_;
  std::vector<std::optional<DType>> wrapped_to_;  // By every reader of a value, or else int32.
  std::unique_ptr<Program> new_ = std::make_unique<Program>();
  std::vector<int> renamed_;
  std::map<std::pair<int, DType>, int> casts_;
};

}  // namespace

std::unique_ptr<Program> with_narrow_lanes(const Program& program) {
  if (program.scan >= 0) return nullptr;
  return Narrower(program).finish();
}

}  // namespace serrate::detail::cpu
