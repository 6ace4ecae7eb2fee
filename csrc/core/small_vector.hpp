#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <initializer_list>
#include <iterator>
#include <span>
#include <utility>
#include <vector>

namespace serrate::detail {

// A vector that allocates only above N elements, which keeps malloc out of a small call.
template <class T, std::size_t N>
class SmallVector {
 public:
  using value_type = T;

  SmallVector() = default;
  SmallVector(std::size_t count, const T& value) {
    for (std::size_t i = 0; i < count; ++i) push_back(value);
  }
  template <std::input_iterator Iterator>
  SmallVector(Iterator first, Iterator last) {
    for (; first != last; ++first) push_back(*first);
  }
  SmallVector(std::initializer_list<T> items) : SmallVector(items.begin(), items.end()) {}

  std::size_t size() const { return spilled_.empty() ? size_ : spilled_.size(); }
  bool empty() const { return size() == 0; }
  T* data() { return spilled_.empty() ? inline_.data() : spilled_.data(); }
  const T* data() const { return spilled_.empty() ? inline_.data() : spilled_.data(); }
  T* begin() { return data(); }
  T* end() { return data() + size(); }
  const T* begin() const { return data(); }
  const T* end() const { return data() + size(); }
  T& operator[](std::size_t i) { return data()[i]; }
  const T& operator[](std::size_t i) const { return data()[i]; }
  T& back() { return data()[size() - 1]; }
  const T& back() const { return data()[size() - 1]; }

  void push_back(T value) {
    if (spilled_.empty() && size_ < N) {
      inline_[size_++] = std::move(value);
      return;
    }
    if (spilled_.empty()) {
      spilled_.assign(std::make_move_iterator(inline_.begin()),
                      std::make_move_iterator(inline_.end()));
      size_ = 0;
    }
    spilled_.push_back(std::move(value));
  }
  void insert(std::size_t at, T value) {
    push_back(std::move(value));
    std::rotate(begin() + at, end() - 1, end());
  }
  void erase(std::size_t at) {
    std::rotate(begin() + at, begin() + at + 1, end());
    if (spilled_.empty()) {
      inline_[--size_] = T{};
    } else {
      spilled_.pop_back();
    }
  }

  friend bool operator==(const SmallVector& a, const SmallVector& b) {
    return std::equal(a.begin(), a.end(), b.begin(), b.end());
  }

 private:
  std::array<T, N> inline_{};
  std::size_t size_ = 0;  // Of inline_; 0 once the elements have moved to spilled_.
  std::vector<T> spilled_;
};

}  // namespace serrate::detail
