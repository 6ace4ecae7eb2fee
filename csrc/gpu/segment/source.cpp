// Writes the reductions of a Program as the straight-line functions that the segment skeletons
// call. They add a struct to those of row_writer.hpp: Totals, the reductions so far. Each has
// the accumulators that program/reducer.hpp gives it, and an online sum has its base too.
//
// Every row-level store is put off until the last pass, so that the skeletons write rows at one
// point only.
#include <algorithm>
#include <map>
#include <set>

#include "core/message.hpp"
#include "gpu/codegen/emitter.hpp"
#include "gpu/kernel_text.hpp"
#include "gpu/segment/online_softmax.hpp"
#include "gpu/segment/row_writer.hpp"

namespace serrate::detail::gpu {
namespace {

class SegmentWriter {
 public:
  explicit SegmentWriter(const RowWriter& rows)
      : rows_(rows), program_(rows.program()), online_(online_passes(program_)) {
    for (const Pass& pass : program_.passes) {
      reductions_.insert(reductions_.end(), pass.reductions.begin(), pass.reductions.end());
      if (!is_online(online_, &pass - program_.passes.data())) continue;
      for (const int i : pass.reductions) {
        if (const auto sum = online_sum(program_, i)) online_sums_.emplace(i, *sum);
      }
    }
  }

  std::string functions(const Target& target) const {
    std::string totals;
    for (const int i : reductions_) {
      totals += message("  ", pack_of(step(i).type), " v", i, ";\n");
      if (const auto& aux = reducer(i).aux) {
        totals += message("  ", pack_of(aux->type(argument_type(i))), " aux", i, ";\n");
      }
      if (online_sums_.contains(i))
        totals += message("  ", pack_of(step(i).type), " base", i, ";\n");
    }
    return define("ONLINE_PASSES", online_) + structure("Totals", totals) + empty_totals() +
           step_row() + combines(target) + end_pass();
  }

 private:
  const Instruction& step(int i) const { return rows_.step(i); }

  const ReducerInfo& reducer(int i) const { return info(step(i).reducer); }
  DType argument_type(int i) const { return step(step(i).args[0]).type; }

  static std::string total(int i) { return message("totals->v", i, ".at[c]"); }

  // A stateful reducer's code, for reduction `i`. `totals` ends in the operator that reaches a
  // member.
  std::string expand(std::string_view code, int i, std::string_view totals) const {
    std::string text(code);
    const auto replace = [&text](std::string_view name, std::string_view value) {
      for (auto at = text.find(name); at != std::string::npos; at = text.find(name, at)) {
        text.replace(at, name.size(), value);
      }
    };
    replace("$acc", message(totals, "v", i, ".at[c]"));
    replace("$aux", message(totals, "aux", i, ".at[c]"));
    replace("$T", type_name(argument_type(i)));
    return text;
  }

  static std::string constant(DType type, std::string_view name, const std::string& value) {
    return message("const ", type_name(type), " ", name, " = ", value, ";\n");
  }

  std::string fold(Op op, int i, const std::string& value) const {
    return message("    ", total(i), " = ", function_name(op, step(i).type), "(", total(i), ", ",
                   value, ");\n");
  }

  // Takes the current row into reduction `i`.
  std::string reducer_step(int i) const {
    const ReducerInfo& row = reducer(i);
    const std::string value = rows_.name(step(i).args[0]);
    if (row.fold) return fold(*row.fold, i, value);
    return message("{\n", constant(argument_type(i), "x", value), expand(row.step, i, "totals->"),
                   "\n}\n");
  }

  // Takes in another state. Each member is read once, outside any branch, as a shuffle must be.
  template <class Other>
  std::string reducer_merge(int i, Other other) const {
    const ReducerInfo& row = reducer(i);
    const std::string theirs = other(step(i).type, message("v", i, ".at[c]"));
    if (row.fold) return fold(*row.fold, i, theirs);
    const DType aux = row.aux.value_or(Accumulator{}).type(argument_type(i));
    return message("{\n", constant(aux, "other_aux", other(aux, message("aux", i, ".at[c]"))),
                   constant(step(i).type, "other_acc", theirs), expand(row.merge, i, "totals->"),
                   "\n}\n");
  }

  std::string update_online(const char* how, int sum, const std::string& arguments) const {
    return message("    ", how, "_online_", type_name(step(sum).type), "(&", total(sum),
                   ", &totals->base", sum, ".at[c], ", arguments, ");\n");
  }

  // `body(pass)` for each column, in the pass that the variable `pass` names. A pass that is joined
  // with the next has `online(next)` too.
  template <class Body, class Online>
  std::string by_pass(Body body, Online online) const {
    std::string text;
    const auto add = [&text](int pass, const std::string& steps) {
      text += message("  if (pass == ", pass, ") {\n", each_column(steps), "  }\n");
    };
    for (int i = 0; i < std::ssize(program_.passes); ++i) {
      const std::string steps = body(program_.passes[i]);
      add(i, steps);
      if (is_online(online_, i + 1)) add(~i, steps + online(program_.passes[i + 1]));
    }
    return text;
  }

  std::string empty_totals() const {
    std::string steps;
    for (const int i : reductions_) {
      const auto start = [&](const char* member, Accumulator accumulator) {
        steps += message("    totals.", member, i, ".at[c] = ",
                         identity(accumulator.identity, accumulator.type(argument_type(i))), ";\n");
      };
      start("v", reducer(i).acc);
      if (const auto& aux = reducer(i).aux) start("aux", *aux);
      if (online_sums_.contains(i)) start("base", {Identity::lowest});
    }
    return function("Totals empty_totals(void)",
                    message("  Totals totals;\n", each_column(steps), "  return totals;\n"));
  }

  std::string step_row() const {
    const auto body = [this](const Pass& pass) {
      const bool last = &pass == &program_.passes.back();
      std::set<int> needed(pass.rows.begin(), pass.rows.end());
      for (const Pass& other : program_.passes) {
        if (last && !other.stores.empty()) needed.insert(other.rows.begin(), other.rows.end());
      }
      std::string steps = rows_.assign_rows(needed);
      for (const int i : pass.reductions) steps += reducer_step(i);
      return last ? steps + rows_.assign_results() : steps;
    };
    const auto online = [this](const Pass& pass) {
      std::string steps;
      for (const int i : pass.reductions) {
        steps += update_online("add", i, rows_.name(online_sums_.at(i).score));
      }
      return steps;
    };
    return function(
        "void step_row(int pass, const Operands* operands, const Known* known, const Row* row, "
        "i64 position, Totals* totals, Results* results)",
        by_pass(body, online));
  }

  std::string combines(const Target& target) const {
    // `other` spells a member of the other totals, given its type and name.
    const auto with = [this](auto other) {
      const auto body = [&](const Pass& pass) {
        std::string steps;
        for (const int i : pass.reductions) steps += reducer_merge(i, other);
        return steps;
      };
      const auto online = [&](const Pass& pass) {
        std::string steps;
        for (const int i : pass.reductions) {
          const auto theirs = [&](const char* member) {
            return other(step(i).type, message(member, i, ".at[c]"));
          };
          steps += update_online("combine", i, message(theirs("v"), ", ", theirs("base")));
        }
        return steps;
      };
      return by_pass(body, online);
    };
    const auto shuffled = [](DType type, const std::string& member) {
      return message("warp_shuffle_xor(", type_name(type), ", totals->", member, ", distance)");
    };
    std::string text =
        function("void combine(int pass, Totals* totals, Totals other)",
                 with([](DType, const std::string& member) { return "other." + member; }));
    if (!target.has_warps()) return text;
    return text + function("void combine_across_warp(int pass, Totals* totals, int distance)",
                           with(shuffled));
  }

  std::string end_pass() const {
    const auto end = [this](const Pass& pass, bool online) {
      std::string steps;
      for (const int i : pass.reductions) {
        steps += message("    ", rows_.name(i), " = ", expand(reducer(i).finish, i, "totals."));
        if (online) {
          steps += message(" * exp(totals.base", i, ".at[c] - ",
                           rows_.name(online_sums_.at(i).shift), ")");
        }
        steps += ";\n";
      }
      for (const int i : pass.after) steps += rows_.assign(i);
      return steps;
    };
    return function(
        "void end_pass(int pass, const Operands* operands, Totals totals, Known* known)",
        by_pass([&](const Pass& pass) { return end(pass, false); },
                [&](const Pass& pass) { return end(pass, true); }));
  }

  const RowWriter& rows_;
  const Program& program_;
  std::uint32_t online_;
  std::vector<int> reductions_;
  std::map<int, OnlineSum> online_sums_;
};

}  // namespace

int reducing_passes(const Program& program) {
  const auto reduces = [](const Pass& pass) { return !pass.reductions.empty(); };
  return static_cast<int>(std::ranges::count_if(program.passes, reduces));
}

Source segment_source(const Program& program, std::span<const SegmentOperand> inputs,
                      Geometry geometry, const Target& target) {
  const RowWriter rows(program, inputs, geometry.columns);
  geometry = geometry.fitted(program, target);
  Target fitted = target;
  fitted.threads = geometry.threads;
  const std::string preamble = rows.preamble(geometry, fitted);
  if (program.scan >= 0) {
    Source source = {message(preamble, scan_functions(rows, fitted), kScanText),
                     {"scan_segments", "reduce_chunks", "scan_aggregates", "scan_chunks"},
                     fitted};
    if (decays(program)) source.kernels.emplace_back("rescan");
    return source;
  }
  return {message(preamble, SegmentWriter(rows).functions(fitted), kTeamsText, kWholeSegmentsText,
                  kLongSegmentsText),
          {"whole_segments", "pass_chunks", "merge_chunks"},
          fitted};
}

Source dense_segment_source(const Program& program, std::span<const SegmentOperand> inputs,
                            Strips strips, const Target& target) {
  const RowWriter rows(program, inputs, 1);
  Target fitted = target;
  fitted.threads = strips.block_threads();
  return {
      message(rows.preamble(Geometry(program, 1), fitted), SegmentWriter(rows).functions(fitted),
              strip_functions(program, inputs, strips), kTeamsText, kDenseSegmentsText),
      {"dense_segments"},
      fitted};
}

}  // namespace serrate::detail::gpu
