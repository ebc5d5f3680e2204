# Every target sets up what it needs in .venv. `make test VENV= PYTHON=python` uses your own environment.
VENV ?= .venv
PYTHON ?= $(VENV)/bin/python
SYSTEM_PYTHON ?= python3

installed = $(if $(VENV),$(VENV)/.installed-$(1))

.PHONY: test-peers test-platforms test-platforms-quick gpu-kit gpu-report
.PHONY: bench test test-cuda test-full test-versions install-cuda sanitize sanitize-quick fuzz check build clean

bench: $(call installed,bench) build
	$(PYTHON) -m bench $(ARGS)

test: $(call installed,test) build
	$(PYTHON) -m pytest $(if $(PASSED),--passed=$(PASSED)) $(ARGS)

# The same, with the tests that compare with PyTorch, SciPy, pandas, Dask and the like: gigabytes to download.
test-peers: $(call installed,peers) build
	$(PYTHON) -m pytest $(if $(PASSED),--passed=$(PASSED)) $(ARGS)

# Windows under wine, free-threaded Python, macOS, musl and other CPUs; see docs/platforms.md. Longest first.
STAGES ?= windows free-threaded races native macos kernels packaging
test-platforms:
	printf '%s\n' $(STAGES) | xargs -n 1 -P 2 tools/test_platforms.sh

test-platforms-quick:
	tools/test_platforms.sh kernels

# Uses a GPU if there is one, and otherwise a stand-in driver. PyCUDA goes under build/cuda.
test-cuda: $(call installed,test) build
	$(PYTHON) -m tests.cuda $(if $(ARGS),pytest -m "cuda and not slow" $(ARGS))

# The [cuda] or [cuda12] extra, as the driver needs, for a machine with no CUDA toolkit.
install-cuda: $(call installed,build) build
	$(PYTHON) tools/install_cuda.py $(ARGS)
	$(PYTHON) -m pip install --quiet --no-build-isolation --editable .

# For a GPU machine with no network: build/gpu-kit has all that it lacks, and `make gpu-report` runs there.
gpu-kit:
	$(SYSTEM_PYTHON) -m tools.gpu_kit $(ARGS)

gpu-report:
	$(SYSTEM_PYTHON) -m tools.gpu_report $(ARGS)

test-full: test-peers
	$(PYTHON) -m pytest -m "slow and not cuda"
	$(PYTHON) -m tests.cuda pytest -m "slow and cuda"
	tests/native/run_emulated.sh
	$(MAKE) fuzz

# Python 3.12 with GCC and the oldest declared dependencies, and 3.13 with Clang and the newest.
test-versions:
	tools/test_versions.sh $(ARGS)

# The C kernels under AddressSanitizer and UBSan, and the thread pool under ThreadSanitizer.
sanitize-quick:
	tests/native/run_sanitized.sh quick

# Every kernel under all three, then the Python tests on a copy in build/sanitize. Needs Clang.
sanitize: $(call installed,peers)
	tests/native/run_sanitized.sh
	tools/sanitized.sh $(PYTHON) -m pytest --capture=sys --ignore tests/native $(ARGS)

# Each parser for FUZZ_SECONDS, on the sanitized copy. What it learns and finds stays in build/sanitize/fuzz.
FUZZ_SECONDS ?= 600
fuzz: $(call installed,fuzz)
	SANITIZER_RUNTIME=$$($(PYTHON) -c 'import atheris; print(atheris.path())')/asan_with_fuzzer.so \
		tools/sanitized.sh $(PYTHON) -m tests.fuzz $(FUZZ_SECONDS) $(ARGS)

check: $(call installed,dev) build
	$(PYTHON) -m ruff check .
	$(PYTHON) -m ruff format --check .
	$(if $(VENV),PATH="$(abspath $(VENV))/bin:$$PATH") cython-lint $$(find paddle_cy -name '*.pyx' -o -name '*.pxd')
	$(PYTHON) -m mypy
	$(PYTHON) -m mypy.stubtest --mypy-config-file pyproject.toml --allowlist .ci/stubtest-allowlist \
		$$(find paddle_cy -name '*.pyi' | sed 's/\.pyi$$//; s,/,.,g')

# Incremental: only what changed is compiled again.
build: $(call installed,build)
	$(PYTHON) setup.py --quiet build_ext --inplace

clean:
	rm -rf build dist *.egg-info
	find paddle_cy \( -name '*.so' -o -name '*.pyd' \) -delete

ifneq ($(VENV),)
$(VENV)/bin/python:
	$(SYSTEM_PYTHON) -m venv $(VENV)

$(VENV)/.installed-build: pyproject.toml | $(VENV)/bin/python
	$(PYTHON) -m pip install --quiet "setuptools>=77.0.1" "Cython>=3.1" "numpy>=2.1.3,<3"
	touch $@

# Each extra includes the one before, and two pips must not run at once under `make -j`.
$(VENV)/.installed-peers: | $(VENV)/.installed-test
$(VENV)/.installed-dev: | $(VENV)/.installed-peers

$(VENV)/.installed-%: $(VENV)/.installed-build | build
	$(PYTHON) -m pip install --quiet --no-build-isolation --editable ".[$*]"
	touch $@
endif
