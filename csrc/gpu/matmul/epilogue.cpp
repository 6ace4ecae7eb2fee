#include "gpu/matmul/epilogue.hpp"

#include <algorithm>

#include "core/message.hpp"
#include "gpu/codegen/emitter.hpp"
#include "gpu/kernel_text.hpp"

namespace serrate::detail::gpu {

EpilogueForm::EpilogueForm(const MatmulLaunch& matmul, int columns, bool in_place)
    : epilogue_(matmul.epilogue), columns_(columns), in_place_(in_place || epilogue_.reducer) {
  const Program& program = *epilogue_.program;
  const auto has_vectors = [&](Memory memory, DType dtype, i64 strides) {
    return (matmul.columns | strides) % columns == 0 &&
           is_aligned(memory, std::min(16, columns * size_of(dtype)));
  };
  for (int i = 0; i < std::ssize(program.inputs); ++i) {
    const MatmulOperand& input = epilogue_.inputs[i];
    const i64 strides = input.row_stride | input.batch_strides[0] | input.batch_strides[1];
    if (i == epilogue_.product || input.column_stride == 0) {
      inputs_.push_back(Packing::repeated);
    } else {
      const bool is_vector =
          input.column_stride == 1 && has_vectors(input.memory, program.inputs[i], strides);
      inputs_.push_back(is_vector ? Packing::vector : Packing::strided);
    }
  }
  for (std::size_t i = 0; i < program.stores.size(); ++i) {
    const bool is_vector = has_vectors(epilogue_.outputs[i], program.stores[i].storage, 0);
    outputs_.push_back(is_vector ? Packing::vector : Packing::strided);
  }
}

std::string EpilogueForm::key() const {
  std::string key =
      message(" epilogue ", columns_, in_place_ ? " in place " : " ", epilogue_.product, " ",
              epilogue_.reducer ? info(*epilogue_.reducer).name : "", " ");
  for (const Packing packing : inputs_) key += static_cast<char>(packing);
  for (const Packing packing : outputs_) key += static_cast<char>(packing);
  return key;
}

bool EpilogueForm::layout_fits(const Target& target) const {
  constexpr i64 kOtherBuffers = 5;
  const i64 words = (kOtherBuffers + std::ssize(inputs_) + std::ssize(outputs_)) * kBufferWords +
                    std::ssize(epilogue_.scalars);
  return i64{sizeof(MatmulShape)} + std::ssize(inputs_) * i64{sizeof(EpilogueStrides)} +
             8 * words <=
         target.parameter_bytes;
}

std::string EpilogueForm::pack_type(Packing packing, DType dtype) {
  return is_paired(packing, dtype) ? "Pairs" : message("Pack_", type_name(dtype));
}

// An input's column `c`, as it is stored.
std::string EpilogueForm::element(int slot) const {
  const DType dtype = epilogue_.program->inputs[slot];
  if (slot == epilogue_.product) return "values[c]";
  if (!is_paired(inputs_[slot], dtype)) return message("inputs->in", slot, ".at[c]");
  return message("(", type_name(dtype), ")(inputs->in", slot, ".at[c / 2] >> c % 2 * 16)");
}

std::string EpilogueForm::loads() const {
  std::string members = "  int none;\n";
  std::string loads;
  std::string prefetches;
  for (int i = 0; i < std::ssize(inputs_); ++i) {
    if (i == epilogue_.product) continue;
    const std::string pack = pack_type(inputs_[i], epilogue_.program->inputs[i]);
    const char* how = inputs_[i] == Packing::vector     ? "VECTOR"
                      : inputs_[i] == Packing::repeated ? "REPEATED"
                                                        : "STRIDED";
    members += message("  ", pack, " in", i, ";\n");
    loads += message("  LOAD_", how, "(", pack, ", ", i, ");\n");
    if (inputs_[i] == Packing::vector) prefetches += message(" visit(", i, ");");
  }
  return message(
      "typedef struct {\n", members, "} Inputs;\n#define EACH_VECTOR_INPUT(visit)", prefetches,
      "\nINLINE void load_inputs(const Epilogue* epilogue, PackIndex at, Inputs* inputs) {\n"
      "  if (at.count <= 0) return;\n",
      loads, "}\n");
}

std::string EpilogueForm::run() const {
  const Program& program = *epilogue_.program;
  const Namer name = [](int index) { return message("v", index); };
  std::string before;
  std::string body;
  std::string after;
  for (int i = 0; i < std::ssize(program.instructions); ++i) {
    const Instruction& instruction = program.instructions[i];
    const std::string loaded = instruction.kind == Kind::load ? element(instruction.slot) : "";
    body += message("    const ", type_name(instruction.type), " ", name(i), " = ",
                    expression(program, i, name, loaded), ";\n");
  }
  if (epilogue_.reducer) {
    before = "  if (at.count <= 0) EACH_COLUMN values[c] = FOLD_IDENTITY;\n";
  }
  if (in_place_) {
    body += message("    values[c] = ", name(program.stores[0].value), ";\n");
  }
  for (int i = 0; i < std::ssize(program.stores) && !in_place_; ++i) {
    const Store& store = program.stores[i];
    const std::string pack = pack_type(outputs_[i], store.storage);
    before += message("  ", pack, " out", i, ";\n");
    const std::string value = to_storage(store.storage, name(store.value));
    body += is_paired(outputs_[i], store.storage)
                ? message("    out", i, ".at[c / 2] = (c % 2 ? out", i,
                          ".at[c / 2] : 0) | (u32)(u16)", value, " << c % 2 * 16;\n")
                : message("    out", i, ".at[c] = ", value, ";\n");
    after += message("  STORE_", outputs_[i] == Packing::vector ? "VECTOR" : "STRIDED", "(", pack,
                     ", out", i, ");\n");
  }
  return message(
      "INLINE void run_epilogue(const Epilogue* epilogue, PackIndex at, const Inputs* inputs, "
      "Number* values) {\n  const Operands* const operands = &epilogue->operands;\n",
      before, "  if (at.count <= 0) return;\n  EACH_COLUMN {\n", body, "  }\n", after, "}\n");
}

std::string EpilogueForm::fold() const {
  if (!epilogue_.reducer) return define("REDUCES", 0);
  const ReducerInfo& reducer = info(*epilogue_.reducer);
  const DType storage = epilogue_.program->stores[0].storage;
  const DType type = compute_type(storage);
  // NOLINTNEXTLINE(*-unchecked-optional-access): an epilogue's reducer is a fold.
  const std::string step = op_expression(*reducer.fold, type);
  return message(define("REDUCES", 1), "#define FOLD_IDENTITY (",
                 identity(reducer.acc.identity, type),
                 ")\nINLINE Number fold(Number a, Number b) { return ", step,
                 "; }\n"
                 "INLINE void store_folded(const Operands* operands, i64 index, Number value) {\n"
                 "  operands->out0[index] = ",
                 to_storage(storage, "value"), ";\n}\n");
}

std::string EpilogueForm::text(const MatmulLayout& layout, const Target& target,
                               std::string_view overrides) const {
  return message(declarations(*epilogue_.program, columns_, target), overrides,
                 tiles_text(layout, true), define("EPILOGUE_INPUTS", std::ssize(inputs_)),
                 define("LAYOUT_FITS", layout_fits(target) ? 1 : 0), kEpiloguePacksText, fold(),
                 loads(), run(), kEpilogueText);
}

}  // namespace serrate::detail::gpu
