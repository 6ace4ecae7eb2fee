#!/usr/bin/env bash
# Tries each way to get serrate, in new environments and from a folder outside the checkout.
#
#   tools/test_install.sh WHEEL [wheel] [git] [prefix] [subdirectory]    (all if none is named)
#
# $PYTHON (python3) must be the version that the wheel is for.
set -euo pipefail

root=$(realpath "$(dirname "$0")/..")
wheel=$(realpath "${1:?usage: $0 WHEEL [stage...]}")
shift
python=$(command -v "${PYTHON:-python3}")
max_bytes=15000000
oldest_numpy=$(sed -nE 's/^dependencies = \["numpy>=([0-9.]+)"\]/\1/p' "$root/pyproject.toml")

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
unset PYTHONPATH

# Makes the environment $1, and installs the rest of the arguments into it.
install() {
  [ -d "$1" ] || "$python" -m venv "$1"
  "$1/bin/python" -m pip install --quiet --disable-pip-version-check "${@:2}"
}

# With nothing on PATH, so no compiler, and with no OpenCL platform or GPU in sight.
run_main_job() {
  env --ignore-environment PATH=/nonexistent OCL_ICD_VENDORS=/nonexistent CUDA_VISIBLE_DEVICES= \
    "$1/bin/python" -I "$root/tests/installed/main_job.py" "${@:2}"
}

# Configures examples/native with these arguments, then builds and runs it.
run_native() {
  local build=$work/native-$stage
  cmake -S "$root/examples/native" -B "$build" -DCMAKE_BUILD_TYPE=Release "$@" >/dev/null
  cmake --build "$build" --parallel "$(nproc)" >/dev/null
  "$build/native" | tee "$build/output"
  grep -qx 'spread: 14 200 0 0 0 2' "$build/output"
}

need_cmake() {
  install tools cmake
  PATH=$work/tools/bin:$PATH
}

stage_wheel() {
  local bytes
  bytes=$(stat --format=%s "$wheel")
  echo "$(basename "$wheel"): $bytes bytes"
  [ "$bytes" -lt $max_bytes ]

  # Python 3.13 came after that NumPy, and takes the first that has wheels for it.
  "$python" -c 'import sys; sys.exit(sys.version_info >= (3, 13))' || oldest_numpy=2.1
  install wheel "$wheel" "numpy==$oldest_numpy.0"
  run_main_job wheel --self-contained

  install wheel cmake cython pytest 'setuptools>=74.1'
  # The headers are the same files however they are installed, and `make test` compiles each.
  SERRATE_TEST_DEVICES=cpu wheel/bin/python -m pytest -q -p no:cacheprovider -k 'not each_header' \
    "$root"/tests/{interop/test_sdk_cpp,interop/test_sdk_cython,project/test_docs}.py
}

stage_git() {
  # A repository of the files as they are now, which may not be committed, nor even in a clone.
  mkdir clone
  cp -r "$root"/{CMakeLists.txt,README.md,pyproject.toml,.gitignore,cmake,csrc,cuda,opencl,python} clone
  git -C clone init --quiet
  git -C clone add .
  git -C clone -c user.name=test -c user.email=test@localhost commit --quiet --message test
  install git "git+file://$work/clone"
  run_main_job git
}

stage_prefix() {
  need_cmake
  cmake -S "$root" -B core >/dev/null
  if grep -i '^_\?python' core/CMakeCache.txt; then return 1; fi
  cmake --build core --parallel "$(nproc)" >/dev/null
  cmake --install core --prefix prefix >/dev/null
  rm -r core
  run_native -DCMAKE_PREFIX_PATH="$work/prefix"
}

stage_subdirectory() {
  need_cmake
  run_native -DSERRATE_SOURCE="$root"
}

[ $# -gt 0 ] || set -- wheel git prefix subdirectory
for stage in "$@"; do
  printf '\n-- %s (at %d s)\n' "$stage" "$SECONDS"
  "stage_$stage"
done
printf '\n-- passed (at %d s)\n' "$SECONDS"
