#!/bin/sh
# Runs the native checks under the sanitizers. `quick` does fewer rounds, and looks for races only in the pool.
set -eu
here=$(cd "$(dirname "$0")" && pwd)
out=$here/../../build/native-sanitized
rounds=2000 threads=threads sources=
if [ "${1-}" = quick ]; then
    rounds=200 threads=pool sources="SOURCES=main.c check_pool.c pool.c cgroup.c system_posix.c isa.c workspace.c"
fi

echo "AddressSanitizer and UBSan"
make -s -j2 -C "$here" OUT="$out/address" EXTRA="-Og -g1 -fsanitize=address,undefined -fno-sanitize-recover=all"
ASAN_OPTIONS=allocator_may_return_null=1 "$out/address/check" $rounds

echo "ThreadSanitizer"
make -s -j2 -C "$here" OUT="$out/$threads" EXTRA="-Og -g1 -fsanitize=thread -DNO_THREADS_AFTER_FORK" ${sources:+"$sources"}
TSAN_OPTIONS=halt_on_error=1:allocator_may_return_null=1 "$out/$threads/check" $rounds
