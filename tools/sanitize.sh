#!/usr/bin/env bash
# Builds the core with sanitizers, into build/sanitize, and runs tests on it.
#
#   tools/sanitize.sh [address] [thread]    (both if none is named)
#
#   address   AddressSanitizer and UBSan, with GCC: the C++ tests, and the Python tests in $TESTS
#   thread    ThreadSanitizer on concurrent calls. It needs Clang 16 or later, as $CLANG, with its
#             OpenMP, whose Archer library tells the sanitizer about barriers
#
# `make sanitize` calls it with the tools that it needs on the PATH.
set -euo pipefail
cd "$(dirname "$0")/.."

read -ra tests <<<"${TESTS:--m kernels}"
export SERRATE_TEST_DEVICES=${SERRATE_TEST_DEVICES:-cpu}

configure() {
  cmake --log-level=WARNING -B "$work" -G Ninja -DCMAKE_BUILD_TYPE=None -DSERRATE_TESTS=ON "$@"
}

run_address() {
  local checks=address,undefined,float-cast-overflow
  configure -DCMAKE_CXX_COMPILER=g++ -DSERRATE_PYTHON=ON -DPython_EXECUTABLE="$(command -v python)" \
    -Dpybind11_DIR="$(python -m pybind11 --cmakedir)" \
    -DCMAKE_CXX_FLAGS="-Og -g1 -fsanitize=$checks -fno-sanitize-recover=all"
  cmake --build "$work" --target {core,kernels,threads}_test _core _arrow_abi _lists _sdk -- --quiet
  printf 'leak:%s\n' libpocl libLLVM libclang >"$work/leaks" # PoCL's compiler leaks.
  LSAN_OPTIONS=suppressions=$work/leaks ctest --test-dir "$work" --output-on-failure \
    --tests-regex '^(core|kernels|threads)$'

  rm -rf "$work/site"
  mkdir "$work/site"
  cp -r python/serrate "$work/site"
  cp "$work"/csrc/bindings/*.so "$work/site/serrate"
  # Python is not built with the sanitizer, so its runtime must come first, and the C++ library
  # whose exceptions it watches next. Python leaks by design.
  LD_PRELOAD="$(g++ -print-file-name=libasan.so) $(g++ -print-file-name=libstdc++.so)" \
    ASAN_OPTIONS=detect_leaks=0 PYTHONPATH=$work/site \
    python -m pytest -q --capture=sys --numprocesses auto "${tests[@]}"
}

run_thread() {
  local clang=${CLANG:-clang++}
  configure -DCMAKE_CXX_COMPILER="$clang" -DCMAKE_CXX_FLAGS="-O1 -g1 -fsanitize=thread"
  cmake --build "$work" --target threads_test -- --quiet
  OMP_TOOL_LIBRARIES=$("$clang" -print-resource-dir)/../../libarcher.so \
    TSAN_OPTIONS="halt_on_error=1 ignore_noninstrumented_modules=1" "$work/tests/cpp/threads_test"
}

[ $# -gt 0 ] || set -- address thread
for name in "$@"; do
  declare -F "run_$name" >/dev/null || {
    echo "$0: '$name' is neither address nor thread" >&2
    exit 2
  }
  work=$PWD/build/sanitize/$name
  "run_$name"
done
