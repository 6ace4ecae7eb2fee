// A vector with inline storage, like LLVM's SmallVector.
#pragma once

#include <algorithm>
#include <cstddef>
#include <initializer_list>
#include <iterator>
#include <memory>
#include <span>
#include <type_traits>
#include <utility>

namespace serrate::detail {

// A vector that allocates only above N elements, which keeps malloc out of a small call.
template <class T, std::size_t N>
class SmallVector {
  static_assert(N > 0 && std::is_nothrow_move_constructible_v<T>);

 public:
  using value_type = T;

  // Not `= default`, with which `= {}` would zero all of the inline storage.
  SmallVector() {}  // NOLINT(modernize-use-equals-default)
  SmallVector(std::size_t count, const T& value) : SmallVector() {
    for (std::size_t i = 0; i < count; ++i) push_back(value);
  }
  template <std::input_iterator Iterator>
  SmallVector(Iterator first, Iterator last) : SmallVector() {
    for (; first != last; ++first) push_back(*first);
  }
  SmallVector(std::initializer_list<T> items) : SmallVector(items.begin(), items.end()) {}

  SmallVector(const SmallVector& other) : SmallVector() {
    if (other.size_ > N) move_to_heap(other.size_);
    for (const T& item : other) append(item);
  }
  SmallVector(SmallVector&& other) noexcept { take(other); }
  SmallVector& operator=(const SmallVector& other) {
    if (this != &other) *this = SmallVector(other);
    return *this;
  }
  SmallVector& operator=(SmallVector&& other) noexcept {
    if (this == &other) return *this;
    release();
    take(other);
    return *this;
  }
  ~SmallVector() { release(); }

  std::size_t size() const { return size_; }
  bool empty() const { return size_ == 0; }
  T* data() { return data_; }
  const T* data() const { return data_; }
  T* begin() { return data_; }
  T* end() { return data_ + size_; }
  const T* begin() const { return data_; }
  const T* end() const { return data_ + size_; }
  T& operator[](std::size_t i) { return data_[i]; }
  const T& operator[](std::size_t i) const { return data_[i]; }
  T& back() { return data_[size_ - 1]; }
  const T& back() const { return data_[size_ - 1]; }

  void push_back(T value) {
    if (size_ == capacity_) move_to_heap(2 * capacity_);
    append(std::move(value));
  }
  void insert(std::size_t at, T value) {
    push_back(std::move(value));
    std::rotate(begin() + at, end() - 1, end());
  }
  void erase(std::size_t at) {
    std::move(begin() + at + 1, end(), begin() + at);
    std::destroy_at(data_ + --size_);
  }

  friend bool operator==(const SmallVector& a, const SmallVector& b) {
    return std::equal(a.begin(), a.end(), b.begin(), b.end());
  }

 private:
  T* inline_data() { return reinterpret_cast<T*>(inline_storage_); }

  template <class Item>
  void append(Item&& item) {
    std::construct_at(end(), std::forward<Item>(item));
    ++size_;
  }

  [[gnu::noinline]] void move_to_heap(std::size_t capacity) {
    T* const heap = std::allocator<T>().allocate(capacity);
    std::uninitialized_move(begin(), end(), heap);
    release();
    data_ = heap;
    capacity_ = capacity;
  }

  // Frees the elements and the heap block. The caller must then reset the members.
  void release() {
    std::destroy(begin(), end());
    if (capacity_ > N) std::allocator<T>().deallocate(data_, capacity_);
  }

  void take(SmallVector& other) {
    capacity_ = std::exchange(other.capacity_, N);
    if (capacity_ > N) {
      data_ = std::exchange(other.data_, other.inline_data());
      size_ = std::exchange(other.size_, 0);
      return;
    }
    data_ = inline_data();
    size_ = 0;
    for (T& item : other) append(std::move(item));
  }

  T* data_ = inline_data();
  std::size_t size_ = 0;
  std::size_t capacity_ = N;
  alignas(T) std::byte inline_storage_[N * sizeof(T)];
};

}  // namespace serrate::detail
