#!/bin/sh
# Runs the native checks on the code that this x86-64 machine cannot run itself.
# Needs Debian's gcc-aarch64-linux-gnu, qemu-user and libsimde-dev.
set -eu
here=$(cd "$(dirname "$0")" && pwd)
out=$(mktemp -d)
trap 'rm -rf "$out"' EXIT

echo "AArch64 under qemu-user"
make -s -j2 -C "$here" OUT="$out/neon" CC=aarch64-linux-gnu-gcc EXTRA="-static -DNO_THREADS_AFTER_FORK"
qemu-aarch64 "$out/neon/check" "${ROUNDS:-1000}"

# The *_avx512.c files get AVX2's flags. One that uses intrinsics takes SIMDe's under this macro.
echo "AVX-512 sources lowered to AVX2"
make -s -j2 -C "$here" OUT="$out/avx512" AVX512=-Wno-psabi EXTRA=-DPC_EMULATE_AVX512
"$out/avx512/check" "${ROUNDS:-1000}"
