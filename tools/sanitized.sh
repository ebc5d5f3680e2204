#!/bin/sh
# Builds a copy of the project under AddressSanitizer and UBSan in build/sanitize, and runs Python there:
#   tools/sanitized.sh PYTHON ARGUMENTS...
# The build also counts branches for the fuzzers, which name their own runtime in SANITIZER_RUNTIME.
set -eu
python=$("$1" -c 'import sys; print(sys.executable)')
shift
cd "$(dirname "$0")/.."
copy=$PWD/build/sanitize
folders="paddle_cy tests bench examples docs tools"

# tar keeps the files' times, so only what changed is compiled again.
mkdir -p "$copy"
(cd "$copy" && mkdir -p $folders && find $folders -type f ! -name '*.so' ! -name '*.pyc' -delete)
tar -c --exclude='*.so' --exclude=__pycache__ $folders setup.py pyproject.toml README.md | tar -x -C "$copy"
cd "$copy"

CC=clang LDSHARED="clang -shared" PADDLE_CY_BUILD_FLAGS="-O1 -g1 -fno-omit-frame-pointer -DCYTHON_USE_FREELISTS=0 \
    -DPC_SANITIZED -fsanitize=address,undefined -fno-sanitize-recover=all -fsanitize-coverage=inline-8bit-counters,pc-table" \
    "$python" setup.py --quiet build_ext --inplace

# The C++ library is loaded first too, or the runtime cannot intercept other extensions' exceptions.
runtime=${SANITIZER_RUNTIME:-$(clang -print-file-name="libclang_rt.asan-$(uname -m).so")}
export LD_PRELOAD="$runtime $(clang -print-file-name=libstdc++.so.6)"
# Python frees little at exit, so leaks are left to tests/stress/test_leaks.py.
# We have no C++, and PaddlePaddle, an oracle in the tests, mismatches its new[] and delete.
export ASAN_OPTIONS=detect_leaks=0:alloc_dealloc_mismatch=0:allocator_may_return_null=1:malloc_context_size=5
export UBSAN_OPTIONS=print_stacktrace=1 PYTHONMALLOC=malloc PYTHONPATH="$copy" PADDLE_CY_SANITIZED=1
exec "$python" "$@"
