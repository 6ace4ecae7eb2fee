// What the C++ test programs share.
#pragma once

#include <cstdio>
#include <string>

inline int failures = 0;

inline void check(bool holds, const char* what) {
  if (holds) return;
  std::printf("FAILED: %s\n", what);
  ++failures;
}

// The message of the E that `action` throws, or "".
template <class E, class Action>
std::string thrown(const Action& action) {
  try {
    action();
  } catch (const E& error) {
    return error.what();
  }
  return "";
}

inline bool mentions(const std::string& text, const char* part) {
  return text.find(part) != std::string::npos;
}
