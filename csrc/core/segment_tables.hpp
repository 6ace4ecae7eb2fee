// The segment tables of an array, one for each of its ragged axes.
#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <utility>
#include <vector>

#include "core/segment_table.hpp"

namespace serrate::detail {

// The table of axis k divides the segments of axis k + 1, and the innermost divides the rows. A
// table knows nothing of the others, so a batch and its values share them, caches included.
//
// Engines see only the innermost, so this acts as a pointer to that.
class SegmentTables {
 public:
  SegmentTables() = default;
  SegmentTables(std::nullptr_t) {}                                      // NOLINT(*-explicit-*)
  SegmentTables(SegmentTablePtr only) : innermost_(std::move(only)) {}  // NOLINT(*-explicit-*)
  // Outermost first.
  explicit SegmentTables(std::vector<SegmentTablePtr> tables) {
    if (tables.empty()) return;
    innermost_ = tables.back();
    if (tables.size() > 1) all_ = std::make_shared<const List>(std::move(tables));
  }

  explicit operator bool() const { return innermost_ != nullptr; }
  const SegmentTable* operator->() const { return innermost_.get(); }
  const SegmentTable& operator*() const { return *innermost_; }
  const SegmentTable* get() const { return innermost_.get(); }
  const SegmentTablePtr& innermost() const { return innermost_; }

  int size() const { return static_cast<int>(all().size()); }
  std::span<const SegmentTablePtr> all() const {
    if (all_) return *all_;
    return {&innermost_, innermost_ ? 1U : 0U};
  }
  // Ragged axes are numbered from 1.
  const SegmentTablePtr& of_axis(int axis) const { return all()[axis - 1]; }

  // Those of the axes from `first` up to `end`.
  SegmentTables of_axes(int first, int end) const {
    if (end - first == 1) return of_axis(first);
    const auto kept = all().subspan(first - 1, end - first);
    return SegmentTables(List(kept.begin(), kept.end()));
  }
  // These, inside a new axis 1.
  SegmentTables inside(SegmentTablePtr outer) const {
    if (!innermost_) return outer;
    List tables = {std::move(outer)};
    tables.insert(tables.end(), all().begin(), all().end());
    return SegmentTables(std::move(tables));
  }
  template <class Function>
  SegmentTables transformed(const Function& function) const {
    if (!all_) return innermost_ ? SegmentTables(function(innermost_)) : SegmentTables();
    List tables;
    tables.reserve(all_->size());
    for (const SegmentTablePtr& table : *all_) tables.push_back(function(table));
    return SegmentTables(std::move(tables));
  }

  // Whether they are the same objects, which is more than having equal lengths.
  bool operator==(const SegmentTables& other) const {
    return innermost_ == other.innermost_ &&
           (all_ == other.all_ || (all_ && other.all_ && *all_ == *other.all_));
  }

 private:
  using List = std::vector<SegmentTablePtr>;

  SegmentTablePtr innermost_;
  std::shared_ptr<const List> all_;  // Null unless there are several, so one costs no allocation.
};

}  // namespace serrate::detail
