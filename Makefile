# Each command makes its own virtual environment, and rebuilds serrate in it when sources change.
# They need Python 3.11 or later and a C++20 compiler.

PYTHON ?= python3
JOBS ?= $(shell getconf _NPROCESSORS_ONLN)

# Folders count too, so that removing a file is a change.
SOURCES := pyproject.toml CMakeLists.txt \
	$(shell find csrc cuda opencl python -name __pycache__ -prune -o -print) $(wildcard tests/cpp/*)

# NVRTC for the installed driver, if there is one. CUDA 13 needs driver 580 and a GPU of sm_75.
CUDA_EXTRA = $(shell nvidia-smi --query-gpu=driver_version,compute_cap --format=csv,noheader \
	2>/dev/null | awk -F, '/^[0-9]/ { print ($$1 + 0 >= 580 && $$2 + 0 >= 7.5 ? "cuda13" : "cuda12"); exit }')

TOOLS := .venv-test/bin
NATIVE = $(shell find csrc cuda opencl tests -name '*.[ch]pp' -o -name '*.h' -o -name '*.cu' \
	-o -name '*.cuh' -o -name '*.cl')

comma := ,
space := $() $()

.PHONY: help demo test lint bench clean
.PRECIOUS: .venv-%/tools

help:
	@echo 'make demo [FILE=path]   find the most unusual paragraphs of a text'
	@echo 'make test [ARGS=...]    run the C++ and Python tests; ARGS go to pytest'
	@echo 'make lint               check formatting, lint and types'
	@echo 'make bench [ARGS=...]   print the benchmark table; try ARGS=--help'
	@echo 'make clean              remove the virtual environments'

demo: .venv-demo/installed
	@.venv-demo/bin/python -m examples.demo -- "$$FILE"

test: .venv-test/installed
	$(TOOLS)/ctest --test-dir .venv-test/build --output-on-failure --no-tests=error
	$(TOOLS)/python -m pytest $(ARGS)

lint: .venv-test/installed .venv-test/linters
	$(TOOLS)/ruff check .
	$(TOOLS)/ruff format --check .
	$(TOOLS)/mypy --strict python bench examples tools
	PATH="$(TOOLS):$$PATH" $(TOOLS)/cython-lint $$(find csrc python -name '*.pyx' -o -name '*.pxd')
	@echo clang-format; $(TOOLS)/clang-format --dry-run --Werror $(NATIVE)
	@echo clang-tidy; printf '%s\n' $(filter %.cpp,$(NATIVE)) \
		| xargs -n 1 -P $(JOBS) $(TOOLS)/clang-tidy --quiet -p .venv-test/build

bench: .venv-bench/installed
	.venv-bench/bin/python -m bench $(ARGS)

clean:
	rm -rf .venv-demo .venv-test .venv-bench

# The build tools stay in the environment, so that a rebuild compiles only what changed.
.venv-%/tools: pyproject.toml
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("serrate needs Python 3.11 or later: try make PYTHON=python3.12")'
	$(PYTHON) -m venv $(@D)
	$(call install_listed,["build-system"]["requires"]) cmake ninja
	@touch $@

.venv-test/linters: .venv-test/tools
	$(call install_listed,["project"]["optional-dependencies"]["lint"])
	@touch $@

.venv-test/clients: .venv-test/tools
	$(call install_listed,["project"]["optional-dependencies"]["clients"])
	@touch $@

# Installs a list of requirements from pyproject.toml.
install_listed = @$(@D)/bin/python -c 'import tomllib; print(*tomllib.load(open("pyproject.toml", "rb"))$(1), sep="\n")' \
	> $@.txt && $(@D)/bin/python -m pip install --quiet --requirement $@.txt

.venv-test/installed: EXTRA := test
.venv-test/installed: SETTINGS := --config-settings=cmake.define.SERRATE_TESTS=ON \
	--config-settings=cmake.define.CMAKE_EXPORT_COMPILE_COMMANDS=ON
.venv-bench/installed: EXTRA := bench
EXTRAS = $(subst $(space),$(comma),$(strip $(EXTRA) $(CUDA_EXTRA)))

.venv-%/installed: .venv-%/tools $(SOURCES)
	@echo 'Building serrate in $(@D). The first build takes a few minutes.'
	PATH="$(CURDIR)/$(@D)/bin:$$PATH" $(@D)/bin/python -m pip install --quiet --no-build-isolation \
		--config-settings=build-dir=$(@D)/build $(SETTINGS) '.$(if $(EXTRAS),[$(EXTRAS)])'
	@touch $@
