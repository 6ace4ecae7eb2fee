// Writes the parts of a Program that every skeleton of the segment family calls.
//
// They pass three structs around, each of which covers one pack of columns:
//   Known    the values that do not change along a segment
//   Row      the inputs that do, as they are stored
//   Results  what a row stores
// An `offset` counts packs from the start of a matrix that has `packs` in a row.
#pragma once

#include <set>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "gpu/segment/source.hpp"

namespace serrate::detail::gpu {

std::string structure(std::string_view name, const std::string& members);
std::string function(std::string_view signature, const std::string& body);
std::string each_column(const std::string& body);
std::string pack_of(DType dtype);

class RowWriter {
 public:
  RowWriter(const Program& program, std::span<const SegmentOperand> inputs, int columns);

  // All that a skeleton needs but its own functions. The target has the geometry's threads.
  std::string preamble(Geometry geometry, const Target& target) const;

  const Program& program() const { return program_; }
  const Instruction& step(int i) const { return program_.instructions[i]; }

  // These are for the column `c`.
  std::string name(int i) const;
  std::string assign(int i) const;
  // Those of the instructions that change by row.
  std::string assign_rows(const std::set<int>& instructions) const;
  std::string assign_results() const;

 private:
  // Whether a value is computed for each row, rather than kept in Known.
  bool varies(int i) const;
  std::vector<int> stores_at(Level level) const;
  bool is_paired(int slot) const;
  std::string input_declaration(int slot) const;
  std::string load(int slot) const;
  std::string fill_row(int slot) const;
  std::string gather(int slot) const;
  int selector_of(int value) const;
  bool follows_from_position(int value, std::set<int>& steps) const;
  std::string if_selected(int load, const std::string& statements) const;
  std::string stored_value(int store) const;
  std::string write_pack(int store, const std::string& pack) const;

  std::string constants(Geometry geometry, const Target& target) const;
  std::string structures() const;
  std::string begin_segment() const;
  std::string load_row() const;
  std::string store_row() const;
  std::string store_segment() const;

  const Program& program_;
  std::span<const SegmentOperand> inputs_;
  int columns_;
  std::vector<int> row_loads_;
  std::vector<int> known_loads_;
};

// What kernels/scan.h needs besides. Defined in scan_source.cpp.
std::string scan_functions(const RowWriter& rows, const Target& target);
// What kernels/dense_segments.h needs besides. Defined in strip_source.cpp.
std::string strip_functions(const Program& program, std::span<const SegmentOperand> inputs,
                            Strips strips);

}  // namespace serrate::detail::gpu
