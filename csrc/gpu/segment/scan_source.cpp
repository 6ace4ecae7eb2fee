// Writes the scan of a Program as the straight-line functions that kernels/scan.h calls.
//
// An Aggregate has the `total` of some rows. If the scan decays, it also has the product of their
// `decay`, by which they multiply the total before them. A product of floats keeps its `exponent`
// apart, since that of some rows may be out of range where no result is.
#include "core/message.hpp"
#include "gpu/codegen/emitter.hpp"
#include "gpu/segment/row_writer.hpp"

namespace serrate::detail::gpu {
namespace {

// Leaves a total from 0.5 to 1 in size, unless it is 0 or not finite.
constexpr const char* kSplitExponent =
    "    int own;\n"
    "    aggregate->total.at[c] = frexp(aggregate->total.at[c], &own);\n"
    "    aggregate->exponent.at[c] = own;\n";

// The product of two such totals needs at most one doubling, which is far cheaper than frexp.
constexpr const char* kRenormalize =
    "    const bool is_low = fabs(b.total.at[c]) < 0.5f;\n"
    "    b.total.at[c] *= is_low ? 2.0f : 1.0f;\n"
    "    b.exponent.at[c] += a.exponent.at[c] - (is_low ? 1.0f : 0.0f);\n";

class ScanWriter {
 public:
  explicit ScanWriter(const RowWriter& rows) : rows_(rows) {}

  std::string functions(const Target& target) const {
    const std::string members = by_member([&](std::string_view member) {
      return message("  ", pack_of(scan_.type), " ", member, ";\n");
    });
    const std::string shuffle = shuffle_members("shuffle_aggregate", target, true);
    return define("REVERSE", static_cast<std::int64_t>(scan_.bits)) +
           define("DECAYS", decays_ ? 1 : 0) + structure("Aggregate", members) + empty_aggregate() +
           join() + shuffle +
           (decays_ ? shuffle_members("shuffle_total", target, false) + differs() : "") +
           read_aggregate() + finish_row();
  }

 private:
  template <class Text>
  std::string by_member(Text text) const {
    return text("total") + (decays_ ? text("decay") : "") + (scales_ ? text("exponent") : "");
  }

  // Adding -0 leaves the sign of a zero alone.
  std::string empty_aggregate() const {
    const bool adds_floats = scan_.op == Op::add && is_float(scan_.type);
    const std::string steps =
        message("    aggregate.total.at[c] = ",
                adds_floats ? "-0.0f" : identity(identity_of(scan_.op), scan_.type), ";\n",
                decays_ ? "    aggregate.decay.at[c] = 1;\n" : "",
                scales_ ? "    aggregate.exponent.at[c] = 0;\n" : "");
    return function(
        "Aggregate empty_aggregate(void)",
        message("  Aggregate aggregate;\n", each_column(steps), "  return aggregate;\n"));
  }

  std::string join() const {
    const std::string steps =
        message("    b.total.at[c] = ", function_name(scan_.op, scan_.type), "(",
                decays_ ? "b.decay.at[c] * " : "", "a.total.at[c], b.total.at[c]);\n",
                decays_ ? "    b.decay.at[c] *= a.decay.at[c];\n" : "");
    return function("Aggregate join(Aggregate a, Aggregate b)",
                    each_column(steps + (scales_ ? kRenormalize : "")) + "  return b;\n");
  }

  // Whether a total is further from the `expected` one than a share of its size and that of the
  // `added` rows' total. Subnormal differences do not count.
  std::string differs() const {
    const char* smallest = scan_.type == DType::float64 ? "f64_of_bits(0x0010000000000000UL)"
                                                        : "f32_of_bits(0x00800000)";
    const std::string steps = message(
        "    const ", type_, " a = found.total.at[c], b = expected.total.at[c];\n    const ", type_,
        " bound = share * fabs(b) + share * fabs(added.total.at[c]) + ", smallest,
        ";\n    any |= !(fabs(a - b) < bound) & (a != b) & ((a == a) | (b == b));\n");
    return function("bool differs(Aggregate found, Aggregate expected, Aggregate added, f32 share)",
                    message("  int any = 0;\n", each_column(steps), "  return any != 0;\n"));
  }

  // Of all members, or of the total alone.
  std::string shuffle_members(std::string_view name, const Target& target, bool all) const {
    const auto shuffle = [&](std::string_view member) {
      return message("    aggregate.", member, ".at[c] = warp_shuffle(", type_, ", aggregate.",
                     member, ".at[c], lane);\n");
    };
    const std::string steps = all ? by_member(shuffle) : shuffle("total");
    return function(message("Aggregate ", name, "(Aggregate aggregate, int lane)"),
                    (target.has_warps() ? each_column(steps) : "") + "  return aggregate;\n");
  }

  // The row-level instructions on one side of the scan. The compiler drops those that are not used.
  std::string assign_rows(bool before) const {
    std::set<int> chosen;
    for (const int i : rows_.program().passes[0].rows) {
      if (i != index_ && (i < index_) == before) chosen.insert(i);
    }
    return rows_.assign_rows(chosen);
  }

  // Nothing comes before the first row, so its decay does not count.
  std::string read_aggregate() const {
    std::string steps = message(assign_rows(true),
                                "    aggregate->total.at[c] = ", rows_.name(scan_.args[0]), ";\n");
    if (scales_) steps += kSplitExponent;
    if (decays_) {
      steps +=
          message("    aggregate->decay.at[c] = is_first ? 1 : ", rows_.name(scan_.args[1]), ";\n");
    }
    return function(
        message("void read_aggregate(", kRowParameters, "bool is_first, Aggregate* aggregate)"),
        each_column(steps));
  }

  std::string finish_row() const {
    const std::string total =
        scales_ ? message("ldexp(aggregate.total.at[c], (int)fmax(fmin(aggregate.exponent.at[c], (",
                          type_, ")4096), (", type_, ")-4096))")
                : "aggregate.total.at[c]";
    return function(
        message("void finish_row(", kRowParameters, "Aggregate aggregate, Results* results)"),
        each_column(message(assign_rows(true), "    const ", type_, " ", rows_.name(index_), " = ",
                            total, ";\n", assign_rows(false), rows_.assign_results())));
  }

  static constexpr std::string_view kRowParameters =
      "const Operands* operands, const Known* known, const Row* row, i64 position, ";

  const RowWriter& rows_;
  int index_ = rows_.program().scan;
  const Instruction& scan_ = rows_.step(index_);
  std::string_view type_ = type_name(scan_.type);
  bool decays_ = decays(rows_.program());
  bool scales_ = scan_.op == Op::multiply && is_float(scan_.type);  // Keeps an exponent apart.
};

}  // namespace

std::string scan_functions(const RowWriter& rows, const Target& target) {
  return ScanWriter(rows).functions(target);
}

}  // namespace serrate::detail::gpu
