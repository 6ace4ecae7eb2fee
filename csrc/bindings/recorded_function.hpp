// A fused call's graph with its scalars filled in: a function of arrays alone.
//
// A backward pass repeats this, and not the user's function, whose captured values may have
// changed.
#pragma once

#include <functional>
#include <span>
#include <vector>

#include "bindings/leaves.hpp"
#include "graph/traced_call.hpp"

namespace serrate::python {

class RecordedFunction {
 public:
  // `arrays` starts with the function's first parameters, and gains the call's other arrays. The
  // results are these nodes of the trace's graph, or None for -1.
  RecordedFunction(const detail::TracedCall& call, detail::Values& arrays,
                   std::vector<int> results);

  // The arrays may end with what a call saved, which is then not computed again.
  py::list operator()(const py::list& arrays) const;
  // The same function, with what a call would save as its last results.
  RecordedFunction saving() const;
  int saved_count() const { return saved_count_; }  // Among its results.
  // Its ops and scalars, the same in every process.
  std::string text() const;
  // Whether it holds a module with its own backward pass.
  bool has_owners() const;
  // Appends its identity to a fingerprint.
  void describe(std::vector<std::int64_t>& words,
                const std::function<void(py::handle)>& visit_owner) const;

 private:
  detail::TracePtr trace_;
  detail::Values scalars_;       // For each input, or null for an array.
  std::vector<int> parameters_;  // For each input, or -1 for a scalar.
  std::vector<int> results_;
  std::size_t parameter_count_;
  int saved_count_ = 0;
};

// A scalar input that is safe to cache: it drops its reference to a module unless that module has a
// custom backward pass.
detail::ValuePtr cacheable_scalar(const detail::ValuePtr& scalar);

}  // namespace serrate::python
