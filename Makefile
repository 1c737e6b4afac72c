# Each target installs what it needs, and says so first.

# One compiler for every build, so that ccache serves the Python extension too.
export CC ?= cc
export CXX ?= g++
PIP_BUILD = install --quiet --no-build-isolation
BUILD_REQUIRES = import tomllib; print(*tomllib.load(open("pyproject.toml", "rb"))["build-system"]["requires"], sep="\n")
C_SOURCES = $(shell git ls-files '*.h' '*.c' '*.cc')

.PHONY: build demo test test-build test-peers lint format clean

build:
	scripts/install-packages build
	cmake --preset release
	cmake --build --preset release --target opsweep opsweep-lapack

demo: build
	build/opsweep run sweeps/sharded_backward.toml --profile strict --db build/demo.db

test: test-build
	ctest --preset test --parallel 2
	.venv/bin/pytest --quiet

test-build: .venv/ready
	scripts/install-packages build test
	cmake --preset test $(if $(wildcard .peers/onednn),-DCMAKE_PREFIX_PATH=$(CURDIR)/.peers/onednn)
	cmake --build --preset test
	.venv/bin/pip $(PIP_BUILD) --config-settings build-dir=build/python '.[dev]'

.venv/ready: pyproject.toml
	scripts/install-packages test
	@echo "Installing Python's build and test tools into .venv"
	python3 -m venv .venv
	python3 -c '$(BUILD_REQUIRES)' > .venv/build-requirements.txt
	.venv/bin/pip install --quiet --requirement .venv/build-requirements.txt
	touch $@

# PyTorch and JAX share an environment. oneDNN has its own, or PyTorch would choose its version.
.peers/ready:
	@command -v micromamba >/dev/null || { echo "The tests against peers need micromamba."; exit 1; }
	@echo "Installing PyTorch, JAX and oneDNN from conda-forge into .peers"
	micromamba create --yes --quiet --channel conda-forge --prefix $(CURDIR)/.peers/python \
	  python=3.12 pytorch-cpu=2.10 jax=0.10.2 mpmath pytest pip
	micromamba create --yes --quiet --channel conda-forge --prefix $(CURDIR)/.peers/onednn 'onednn=3.*=omp*'
	touch $@

test-peers: .peers/ready
	$(MAKE) test-build
	.peers/python/bin/pip install --quiet .
	OPSWEEP_ONEDNN_PLUGIN=$(CURDIR)/build/opsweep-onednn.so .peers/python/bin/pytest --quiet tests/peers

lint: test-build
	scripts/install-packages lint
	clang-format-19 --dry-run --Werror $(C_SOURCES)
	.venv/bin/ruff format --check
	.venv/bin/ruff check
	.venv/bin/mypy --strict
	run-clang-tidy-22 -quiet -p build
	run-clang-tidy-22 -quiet -p build/python python/bindings/

format: test-build
	scripts/install-packages lint
	clang-format-19 -i $(C_SOURCES)
	.venv/bin/ruff format

clean:
	rm -rf build .venv .peers
