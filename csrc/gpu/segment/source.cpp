// Writes the reductions of a Program as the straight-line functions that the segment skeletons
// call. They add a struct to those of row_writer.hpp: Totals, the reductions so far. One that
// locates has the best value too, a product of floats its exponent, and an online sum its base.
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
      if (locates(i)) totals += message("  ", pack_of(argument_type(i)), " best", i, ";\n");
      if (keeps_exponent(step(i))) totals += message("  i64 exponent", i, "[COLUMNS];\n");
      if (online_sums_.contains(i))
        totals += message("  ", pack_of(step(i).type), " base", i, ";\n");
    }
    return define("ONLINE_PASSES", online_) + structure("Totals", totals) + empty_totals() +
           step_row() + combines(target) + end_pass();
  }

 private:
  const Instruction& step(int i) const { return rows_.step(i); }

  bool locates(int i) const { return step(i).kind == Kind::locate; }
  DType argument_type(int i) const { return step(step(i).args[0]).type; }

  static std::string total(int i) { return message("totals->v", i, ".at[c]"); }
  static std::string exponent(int i) { return message("totals->exponent", i, "[c]"); }
  static std::string best(int i) { return message("totals->best", i, ".at[c]"); }

  std::string beats(int i, const std::string& a, const std::string& b) const {
    return message("(!(", a, step(i).op == Op::maximum ? " <= " : " >= ", b, ") && ", b, " == ", b,
                   ")");
  }

  // Takes `value` and its `place` if it beats the best so far, or if `also` holds.
  std::string challenge(int i, const std::string& value, const std::string& place,
                        const std::string& also) const {
    return message("    {\n      const ", type_name(argument_type(i)), " value = ", value,
                   ";\n      const i64 place = ", place,
                   ";\n      const bool wins = ", beats(i, "value", best(i)), " || ", also,
                   ";\n      ", best(i), " = wins ? value : ", best(i), ";\n      ", total(i),
                   " = wins ? place : ", total(i), ";\n    }\n");
  }

  std::string accumulate(int reduction, const std::string& value) const {
    return message("    ", total(reduction), " = ",
                   function_name(step(reduction).op, step(reduction).type), "(", total(reduction),
                   ", ", value, ");\n");
  }

  // Multiplies a product of floats by `value` times 2 to the `power`.
  std::string multiply(int product, const std::string& value, const std::string& power) const {
    return message("    multiply_apart_", type_name(step(product).type), "(&", total(product),
                   ", &", exponent(product), ", ", value, ", ", power, ");\n");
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
      const std::string start = identity(step(i).op, argument_type(i));
      if (locates(i)) steps += message("    totals.best", i, ".at[c] = ", start, ";\n");
      if (keeps_exponent(step(i))) steps += message("    totals.exponent", i, "[c] = 0;\n");
      if (online_sums_.contains(i)) {
        steps +=
            message("    totals.base", i, ".at[c] = ", identity(Op::maximum, step(i).type), ";\n");
      }
      steps += message("    totals.v", i, ".at[c] = ", locates(i) ? "-1" : start, ";\n");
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
      for (const int i : pass.reductions) {
        const std::string value = rows_.name(step(i).args[0]);
        if (locates(i)) {
          steps += challenge(i, value, "position", total(i) + " < 0");
        } else {
          steps += keeps_exponent(step(i)) ? multiply(i, value, "0") : accumulate(i, value);
        }
      }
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
        for (const int i : pass.reductions) {
          const std::string theirs = other(step(i).type, message("v", i, ".at[c]"));
          if (locates(i)) {
            // As an unsigned number, the -1 of no rows comes last.
            steps += challenge(
                i, other(argument_type(i), message("best", i, ".at[c]")), theirs,
                message("(!", beats(i, best(i), "value"), " && (u64)place < (u64)", total(i), ")"));
          } else if (keeps_exponent(step(i))) {
            steps += multiply(i, theirs, other(DType::int64, message("exponent", i, "[c]")));
          } else {
            steps += accumulate(i, theirs);
          }
        }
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
        std::string result = message("totals.v", i, ".at[c]");
        if (keeps_exponent(step(i))) {
          result = message("ldexp(", result, ", (int)larger(smaller(totals.exponent", i,
                           "[c], 4096), -4096))");
        }
        steps += message("    ", rows_.name(i), " = ", result);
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
          {"whole_segments", "sweep_chunks", "merge_chunks"},
          fitted};
}

}  // namespace serrate::detail::gpu
