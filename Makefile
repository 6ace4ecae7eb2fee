# Each command makes its own virtual environment, and rebuilds serrate in it when sources change.
# They need Python 3.11 or later and a C++20 compiler.

PYTHON ?= python3
JOBS ?= $(shell getconf _NPROCESSORS_ONLN)

# Folders count too, so that removing a file is a change.
SOURCES := pyproject.toml CMakeLists.txt \
	$(shell find cmake csrc cuda opencl python tests/cpp -name __pycache__ -prune -o -print)

# NVRTC for the installed driver, if there is one. CUDA 13 needs driver 580 and a GPU of sm_75.
CUDA_EXTRA = $(shell nvidia-smi --query-gpu=driver_version,compute_cap --format=csv,noheader \
	2>/dev/null | awk -F, '/^[0-9]/ { print ($$1 + 0 >= 580 && $$2 + 0 >= 7.5 ? "cuda13" : "cuda12"); exit }')

TOOLS := .venv-test/bin
NATIVE = $(shell find csrc cuda opencl examples tests -name '*.[ch]pp' -o -name '*.h' -o -name '*.cu' \
	-o -name '*.cuh' -o -name '*.cl')
# The linter reads a folder as the one unit that the build makes of it, in a ninth of the time.
UNITS := .venv-test/build -name 'unity_*.cxx'
TIDY := $(TOOLS)/clang-tidy --quiet -p .venv-test/build

comma := ,
space := $() $()

.PHONY: help demo test sanitize lint bench docs wheel test-install test-arm clean
.PRECIOUS: .venv-%/tools

help:
	@echo 'make demo [FILE=path]   find the most unusual paragraphs of a text'
	@echo 'make test [ARGS=...]    run the C++ and Python tests; ARGS go to pytest'
	@echo 'make sanitize           run tests under ASan and UBSan, then under ThreadSanitizer'
	@echo 'make lint               check formatting, lint and types'
	@echo 'make bench [ARGS=...]   print the benchmark table; try ARGS=--help'
	@echo 'make docs               build the manual into build/site'
	@echo 'make wheel              build the sdist and a self-contained wheel into dist'
	@echo 'make test-install       try each way to install, from outside the checkout'
	@echo 'make test-arm           cross-compile for aarch64 and run the C++ tests under QEMU'
	@echo 'make clean              remove all that the others made'

demo: .venv-demo/installed
	@.venv-demo/bin/python -m examples.demo -- "$$FILE"

test: .venv-test/installed
	$(TOOLS)/ctest --test-dir .venv-test/build --output-on-failure --no-tests=error --parallel $(JOBS)
	$(TOOLS)/python -m pytest $(ARGS)

sanitize: .venv-test/installed
	PATH="$(CURDIR)/$(TOOLS):$$PATH" tools/sanitize.sh $(ARGS)

lint: .venv-test/installed .venv-test/lint .venv-test/docs
	$(TOOLS)/ruff check .
	$(TOOLS)/ruff format --check .
	$(TOOLS)/mypy --strict python bench examples tools
	PATH="$(TOOLS):$$PATH" $(TOOLS)/cython-lint $$(find csrc examples python tests -name '*.pyx' -o -name '*.pxd')
	@echo clang-format; $(TOOLS)/clang-format --dry-run --Werror $(NATIVE)
	$(TIDY) --config-file csrc/bindings/.clang-tidy $$(find $(UNITS) -path '*/bindings/*')
	@echo clang-tidy; { find $(UNITS) -not -path '*/bindings/*'; find csrc/cpu/kernels examples tests -name '*.cpp'; } \
		| xargs -n 1 -P $(JOBS) $(TIDY)

bench: .venv-bench/installed
	.venv-bench/bin/python -m bench $(ARGS)

docs: .venv-test/installed .venv-test/docs
	$(TOOLS)/mkdocs build --strict

# The wheel is built from the sdist, which shows that the sdist is whole. auditwheel adds OpenMP's
# runtime, which a machine with no compiler may lack.
wheel: .venv-wheel/wheel
	rm -rf dist .venv-wheel/dist
	.venv-wheel/bin/python -m build --outdir .venv-wheel/dist
	PATH="$(CURDIR)/.venv-wheel/bin:$$PATH" auditwheel repair --wheel-dir dist .venv-wheel/dist/*.whl
	cp .venv-wheel/dist/*.tar.gz dist

test-install: wheel
	PYTHON=$(PYTHON) tools/test_install.sh dist/*.whl

test-arm: .venv-test/tools
	$(TOOLS)/cmake -B build/aarch64 -G Ninja --toolchain cmake/aarch64.cmake -DSERRATE_TESTS=ON \
		-DCMAKE_MAKE_PROGRAM=$(CURDIR)/$(TOOLS)/ninja
	$(TOOLS)/cmake --build build/aarch64 --target core_test kernels_test on_test
	$(TOOLS)/ctest --test-dir build/aarch64 --output-on-failure --tests-regex '^(core|kernels|on)$$'

clean:
	rm -rf .venv-demo .venv-test .venv-bench .venv-wheel build dist

# Type checkers read only source, so the stub of the elementwise ops is kept beside it.
python/serrate/_elementwise.pyi: csrc/include/serrate/elementwise.def
	{ printf '%s\n' '# The Makefile writes this from elementwise.def.' \
		'from serrate._families import Binary, Unary' ''; \
	sed -nE 's/^SERRATE_OP[(]([a-z0-9_]+), 1,.*/\1: Unary/p; s/^SERRATE_OP[(]([a-z0-9_]+), 2,.*/\1: Binary/p' $<; \
	} > $@

# The build tools stay in the environment, so that a rebuild compiles only what changed.
.venv-%/tools: pyproject.toml
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("serrate needs Python 3.11 or later: try make PYTHON=python3.12")'
	$(PYTHON) -m venv $(@D)
	$(call install_listed,["build-system"]["requires"]) cmake ninja
	@touch $@

# Each installs the extra that it is named after.
.venv-test/lint .venv-test/clients .venv-test/docs: .venv-test/tools
.venv-wheel/wheel: .venv-wheel/tools
.venv-test/lint .venv-test/clients .venv-test/docs .venv-wheel/wheel:
	$(call install_listed,["project"]["optional-dependencies"]["$(@F)"])
	@touch $@

# Installs a list of requirements from pyproject.toml.
install_listed = @$(@D)/bin/python -c 'import tomllib; print(*tomllib.load(open("pyproject.toml", "rb"))$(1), sep="\n")' \
	> $@.txt && $(@D)/bin/python -m pip install --quiet --requirement $@.txt

.venv-demo/installed: EXTRA := demo
.venv-test/installed: EXTRA := demo test
.venv-test/installed: SETTINGS := --config-settings=cmake.define.SERRATE_TESTS=ON \
	--config-settings=cmake.define.CMAKE_EXPORT_COMPILE_COMMANDS=ON
.venv-bench/installed: EXTRA := bench
EXTRAS = $(subst $(space),$(comma),$(strip $(EXTRA) $(CUDA_EXTRA)))

.venv-%/installed: .venv-%/tools $(SOURCES)
	@echo 'Building serrate in $(@D). The first build takes a few minutes.'
	PATH="$(CURDIR)/$(@D)/bin:$$PATH" $(@D)/bin/python -m pip install --quiet --no-build-isolation \
		--config-settings=build-dir=$(@D)/build $(SETTINGS) '.$(if $(EXTRAS),[$(EXTRAS)])'
	@touch $@
