# Each target installs what it needs, and says so first.

# One compiler, and two build folders side by side, so that ccache serves the wheel's build too.
export CC ?= cc
export CXX ?= g++
export CCACHE_BASEDIR = $(CURDIR)
export DENO_NO_UPDATE_CHECK = 1
PREFIX ?= /usr/local
WHEEL = build-wheel/dist/opsweep-*.whl
PYTHON_VERSION = $(shell python3 -c 'import sysconfig; print(sysconfig.get_python_version())')
BUILD_REQUIRES = import tomllib; print(*tomllib.load(open("pyproject.toml", "rb"))["build-system"]["requires"], sep="\n")
C_SOURCES = $(shell git ls-files '*.h' '*.c' '*.cc' '*.cu' '*.cuh')
# With the pip of an environment, in a build folder, with options for pip.
build_wheel = rm -f $(WHEEL) && $(1)/bin/pip wheel --quiet --no-deps --no-build-isolation \
  --wheel-dir $(dir $(WHEEL)) --config-settings build-dir=$(2) $(3) .
# Into an environment, with extras. Its version alone would not tell pip that the wheel has changed.
install_wheel = $(1)/bin/pip install --quiet --force-reinstall --no-deps $(WHEEL) && \
  $(1)/bin/pip install --quiet $$(echo $(WHEEL))'$(2)'
need_micromamba = command -v micromamba >/dev/null || { echo "This needs micromamba, which installs from conda-forge."; exit 1; }
# Builds an example, runs a sweep that must find its mistake, and explains the failures.
catch_and_explain = $(CC) -shared -fPIC -O2 -Iinclude examples/$(1).c -lm -o build/$(1).so && \
  { build/opsweep run $(2) --backend build/$(1).so --db build/demo.db > /dev/null; [ $$? = 1 ]; } && \
  build/opsweep explain --db build/demo.db

.PHONY: bench build clean command demo demo-operators demo-verify docs format gpu-bundle gpu-check \
  install lint peers-package test test-build test-long test-peers test-sanitized test-ttnn venv wheel wheels

# With every plug-in whose libraries are here. Those for CUDA take minutes.
build: command
	cmake --build --preset release --target plugins

command:
	scripts/install-packages build
	cmake --preset release
	cmake --build --preset release --target opsweep

install: build
	cmake --install build --prefix $(PREFIX)

# The command and the Python package, in .venv.
venv: .venv/ready
	scripts/install-packages build
	$(call build_wheel,.venv,build-wheel)
	$(call install_wheel,.venv,$(EXTRAS))

# In dist/, for this Python on machines that have none of the build's libraries.
wheel: .venv/ready
	scripts/install-packages build
	.venv/bin/pip install --quiet auditwheel patchelf
	scripts/make-wheel .venv build-package dist \
	  --config-settings cmake.define.OPSWEEP_WITH_OPENBLAS=ON

# In dist/portable, for Python 3.11 and later on any x86-64 Linux with glibc 2.28 or later.
wheels:
	@$(need_micromamba)
	scripts/install-packages build
	scripts/make-portable-wheels dist/portable

demo: demo-operators demo-verify

demo-operators: command
	build/opsweep run bundled:sharded_backward --profile strict --db build/demo.db
	@printf '\nThe native kernels pass. Now two kernels from examples/ that are wrong.\n\n'
	@$(call catch_and_explain,sharded,bundled:sharded_backward --suite exponential --set dtype=bf16)
	@echo
	@$(call catch_and_explain,plugin,celu_bw)
	@build/opsweep report --html build/demo.html --db build/demo.db

demo-verify: WHEEL = build-demo/dist/opsweep-*.whl
demo-verify: .venv/ready .peers/demo/ready
	scripts/install-packages build
	$(call build_wheel,.venv,build-demo,--config-settings cmake.define.OPSWEEP_CUDA=OFF)
	$(call install_wheel,.peers/demo)
	@printf '\nNow two fused kernels, against their PyTorch reference.\n\n'
	.peers/demo/bin/python examples/fused_rms_norm.py

# conda-forge has a build of PyTorch for the CPU, which is a tenth of the size of PyPI's.
.peers/demo/ready: | .venv/ready
	@echo "Installing PyTorch into $(@D)"
ifeq ($(shell command -v micromamba),)
	python3 -m venv $(@D)
	$(@D)/bin/pip install --quiet torch
else
	micromamba create --yes --quiet --channel conda-forge --prefix $(CURDIR)/$(@D) \
	  python=$(PYTHON_VERSION) pytorch-cpu pip
endif
	touch $@

# The operator reference, and the Python docstrings and stubs.
docs: test-build
	.venv/bin/python -m opsweep._stubs > python/opsweep/ops.pyi
	rm -f build/docs.db*
	build/opsweep run '*' --profile strict --max-elements 1000000 --db build/docs.db
	build/opsweep support --db build/docs.db --contracts --no-figures \
	  --update docs/operators/contracts.md --update python/opsweep/ops.rst

test: test-build
	ctest --preset test --parallel 2
	.venv/bin/pytest --quiet --numprocesses 2 -m 'not long'

test-long: test-build
	.venv/bin/pytest --quiet --numprocesses 2 -m long

test-build: .venv/ready
	scripts/install-packages build test
	cmake --preset test -DCMAKE_PREFIX_PATH=$(CURDIR)/.peers/onednn
	cmake --build --preset test
	$(MAKE) --no-print-directory venv EXTRAS=[dev]

# PRESET=threads for the thread sanitizer.
test-sanitized: command
	scripts/test-sanitized $(PRESET)

.venv/ready: pyproject.toml
	scripts/install-packages python
	@echo "Installing Python's build tools into .venv"
	python3 -m venv .venv
	python3 -c '$(BUILD_REQUIRES)' > .venv/build-requirements.txt
	.venv/bin/pip install --quiet --requirement .venv/build-requirements.txt
	touch $@

# oneDNN has an environment of its own, or PyTorch would choose its version.
.peers/onednn/ready:
	@$(need_micromamba)
	@echo "Installing oneDNN from conda-forge into $(@D)"
	micromamba create --yes --quiet --channel conda-forge --prefix $(CURDIR)/$(@D) 'onednn=3.*=omp*'
	touch $@

# Python 3.13, so that the tests also cover the wheel for the stable ABI. PyTorch behaves differently
# where it can import Triton, so that is kept apart.
.peers/python/ready: tests/peers/requirements.txt
	@$(need_micromamba)
	@echo "Installing Python from conda-forge, and PyTorch, Triton and JAX from PyPI, into $(@D)"
	rm -rf $(@D) .peers/triton
	micromamba create --yes --quiet --channel conda-forge --prefix $(CURDIR)/$(@D) python=3.13 pip
	python3 -c '$(BUILD_REQUIRES)' > $(@D)/build-requirements.txt
	$(@D)/bin/pip install --quiet --requirement $(@D)/build-requirements.txt \
	  --requirement tests/peers/requirements.txt
	mkdir .peers/triton
	mv $(@D)/lib/python3.13/site-packages/triton* .peers/triton
	touch $@

peers-package: WHEEL = build-peers/dist/opsweep-*.whl
peers-package: .peers/python/ready
	scripts/install-packages build
	$(call build_wheel,.peers/python,build-peers)
	$(call install_wheel,.peers/python)

test-peers: .peers/onednn/ready test-build peers-package
	OPSWEEP_ONEDNN_PLUGIN=$(CURDIR)/build/opsweep-onednn.so .peers/python/bin/pytest --quiet \
	  --numprocesses 2 --dist loadfile tests/peers

# Rewrites the table and the chart of docs/performance.md. OPTIONS='--only NAME' takes one part.
# oneDNN needs a newer C++ runtime than the system's, which PyTorch would load first.
bench: .peers/onednn/ready peers-package
	scripts/install-packages build test bench
	cmake --preset test -DCMAKE_PREFIX_PATH=$(CURDIR)/.peers/onednn
	cmake --build --preset test --target benchmarks
	.peers/python/bin/pip install --quiet matplotlib
	LD_PRELOAD=$(CURDIR)/.peers/onednn/lib/libstdc++.so.6 \
	  .peers/python/bin/python benchmarks/performance.py build $(OPTIONS)

# Outside CI, for its size. TT-NN has no wheel for Python 3.11, so the package is built again.
.ttnn/ready:
	@echo "Installing TT-NN from PyPI, and PyTorch from conda-forge, into .ttnn"
	micromamba create --yes --quiet --channel conda-forge --prefix $(CURDIR)/.ttnn \
	  python=3.12 pytorch-cpu=2.10 pytest pip
	.ttnn/bin/pip install --quiet ttnn==0.81.1
	touch $@

test-ttnn: .ttnn/ready
	scripts/install-packages build
	.ttnn/bin/pip install --quiet --config-settings build-dir=build-ttnn .
	.ttnn/bin/pytest --quiet tests/ttnn

# For a machine that has a GPU but no network: see docs/guides/cuda.md.
GPU_PYTHON ?= 3.12
GPU_ARCHITECTURES ?= 80-real;90-real;100-real;120
.gpu/$(GPU_PYTHON)/ready:
	@$(need_micromamba)
	@echo "Installing Python $(GPU_PYTHON) and auditwheel from conda-forge into .gpu"
	micromamba create --yes --quiet --channel conda-forge --prefix $(CURDIR)/$(@D) \
	  python=$(GPU_PYTHON) pip auditwheel patchelf
	touch $@

gpu-bundle: .gpu/$(GPU_PYTHON)/ready
	scripts/install-packages build
	scripts/make-gpu-bundle $(<D) '$(GPU_ARCHITECTURES)'

# With the bundle if there is one, and otherwise with the package that python3 has.
gpu-check:
	@if [ -d dist/opsweep-gpu ]; then python3 dist/opsweep-gpu $(OPTIONS); \
	  else python3 benchmarks/gpu_check.py $(OPTIONS); fi

lint: test-build
	scripts/install-packages lint
	clang-format-19 --dry-run --Werror $(C_SOURCES)
	.venv/bin/python scripts/check_layers.py
	.venv/bin/ruff format --check
	.venv/bin/ruff check
	.venv/bin/mypy --strict
	.venv/bin/deno fmt --check --quiet
	.venv/bin/deno lint --quiet
	run-clang-tidy-22 -quiet -p build
	run-clang-tidy-22 -quiet -p build-wheel python_bindings

format: test-build
	scripts/install-packages lint
	clang-format-19 -i $(C_SOURCES)
	.venv/bin/ruff format
	.venv/bin/deno fmt --quiet

clean:
	rm -rf build build-wheel build-demo build-ttnn build-gpu build-peers build-package* dist .wheels .venv .peers .ttnn .gpu
