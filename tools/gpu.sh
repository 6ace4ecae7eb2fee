#!/usr/bin/env bash
# Builds, tests, sanitizes and benchmarks serrate on an NVIDIA GPU, through CUDA and OpenCL.
#
#   tools/gpu.sh [build] [test] [sanitize] [bench] [wheel] [huge] [math] [random]
#
# With no stage named, it runs the first four.
#
# It downloads nothing. $PYTHON (python3) needs the build's requirements, pytest, pytest-xdist,
# charset-normalizer, mpmath, SciPy and NVRTC; PyTorch, CuPy and JAX add tests and benchmark peers.
# Every stage but a failed build goes on to the next, and the exit status says whether all passed.
#
#   DEVICES       "cuda:0 opencl:0". The sanitize stage takes only CUDA's
#   WORK          where the build, the package and the kernel cache go: build/gpu
#   JOBS          test processes, each of which opens the GPU: 8
#   PYTEST_ARGS   for the test and sanitize stages
#   TOOLS         compute-sanitizer's tools: "memcheck racecheck synccheck initcheck"
#   BENCH_ARGS    for python -m bench
#   RANDOM_ARGS   for python -m random_programs: "--count 100000 --seconds 60"
#   WHEELS        for the wheel stage, a folder with serrate's wheel and all that its extra needs:
#                 pip download --dest dist "$(ls dist/*.whl)[cuda13]"
#   EXTRA         cuda13
set -euo pipefail
cd "$(dirname "$0")/.."

python=${PYTHON:-python3}
read -ra devices <<<"${DEVICES:-cuda:0 opencl:0}"
work=$(realpath -m "${WORK:-build/gpu}")
read -ra pytest_args <<<"${PYTEST_ARGS:-}"
read -ra bench_args <<<"${BENCH_ARGS:-}"
pytest=("$python" -m pytest -q --numprocesses "${JOBS:-8}" "${pytest_args[@]}")

export PYTHONPATH=$work/site${PYTHONPATH:+:$PYTHONPATH}
export PYTHONUNBUFFERED=1
export SERRATE_CACHE_DIR=${SERRATE_CACHE_DIR:-$work/kernels}
export SERRATE_TEST_DEVICES=${devices[*]}
# The C++ tests have no Python to find pip's NVRTC for them.
nvrtc=${SERRATE_NVRTC:-$("$python" -c '
import ctypes, runpy
version = ctypes.c_int()
ctypes.CDLL("libcuda.so.1").cuDriverGetVersion(ctypes.byref(version))
locate = runpy.run_path("python/serrate/_nvrtc.py")["locate"]
paths = (path for major in range(version.value // 1000, 11, -1) for path in locate(major))
print(next(paths, ""))' || true)}

stage_build() {
  SERRATE_NVRTC=$nvrtc "$python" -m pip install --quiet --no-build-isolation --no-deps --upgrade \
    --target "$work/site" --config-settings=build-dir="$work/cmake" \
    --config-settings=cmake.define.SERRATE_TESTS=ON .
}

stage_test() {
  local status=0
  SERRATE_NVRTC=$nvrtc ctest --test-dir "$work/cmake" --output-on-failure || status=1
  SERRATE_POISON=1 "${pytest[@]}" || status=1
  # The kernels that other vendors' GPUs get.
  SERRATE_POISON=1 SERRATE_OPENCL_LIMITS=nvidia=0 "${pytest[@]}" -m kernels -k opencl ||
    [ $? = 5 ] || status=1 # 5 says that no test was selected.
  return $status
}

# Without poison, whose guard bytes and garbage would hide overruns and unwritten memory.
stage_sanitize() {
  local tool status=0 cuda only
  cuda=$(printf '%s\n' "${devices[@]}" | grep '^cuda') || return 0
  for tool in ${TOOLS:-memcheck racecheck synccheck initcheck}; do
    echo "-- $tool"
    only=()
    # initcheck does not see Hopper's copy engine write the products of half types.
    [ "$tool" != initcheck ] || only=(-k 'not cuda_matmul and not (matmul and float16)')
    SERRATE_TEST_DEVICES=$cuda compute-sanitizer --tool "$tool" --target-processes all \
      --error-exitcode 1 "${pytest[@]}" -m kernels "${only[@]}" || status=1
  done
  return $status
}

stage_bench() {
  local device status=0
  for device in "${devices[@]}"; do
    "$python" -m bench --device "$device" "${bench_args[@]}" || status=1
  done
  return $status
}

# As a user gets it: in an environment of its own, where NVRTC can only have come from pip.
stage_wheel() {
  "$python" -m venv --clear --without-pip "$work/venv" &&
    PYTHONPATH='' "$python" -m pip --python "$work/venv/bin/python" install --quiet --no-index \
      --find-links "${WHEELS:-dist}" --only-binary :all: "serrate[${EXTRA:-cuda13}]" &&
    env -u SERRATE_NVRTC SERRATE_CACHE_DIR="$work/venv/kernels" "$work/venv/bin/python" -I \
      tests/installed/main_job.py --self-contained "${devices[@]}"
}

# One test at a time, since each may take most of the memory.
stage_huge() {
  "$python" -m pytest -q -rs -m huge "${pytest_args[@]}"
}

stage_math() {
  local device status=0
  for device in "${devices[@]}"; do
    echo "-- $device"
    "$python" tests/sweep_math.py float32 --every 257 --device "$device" || status=1
    "$python" tests/sweep_math.py float64 --samples 1000000 --device "$device" || status=1
  done
  return $status
}

stage_random() {
  local options
  read -ra options <<<"${RANDOM_ARGS:---count 100000 --seconds 60}"
  PYTHONPATH=$PYTHONPATH:tests "$python" -m random_programs --processes "${JOBS:-8}" \
    --device=cpu "${devices[@]/#/--device=}" "${options[@]}"
}

[ $# -gt 0 ] || set -- build test sanitize bench
for stage in "$@"; do
  declare -F "stage_$stage" >/dev/null || {
    echo "$0: '$stage' is not a stage. The opening of this script lists them." >&2
    exit 2
  }
done

failed=()
for stage in "$@"; do
  printf '\n== %s (at %d s)\n' "$stage" "$SECONDS"
  "stage_$stage" || failed+=("$stage")
  [ "${failed[*]}" != build ] || break
done
if [ ${#failed[@]} -gt 0 ]; then
  echo "failed: ${failed[*]}" >&2
  exit 1
fi
printf '\n== passed (at %d s)\n' "$SECONDS"
