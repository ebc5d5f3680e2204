#!/usr/bin/env bash
# Tries other platforms from x86-64 Debian or Ubuntu, in build/platforms. `make test-platforms` runs every stage.
#   tools/test_platforms.sh STAGE [ARGUMENTS FOR PYTEST...]
# What is missing comes from PyPI, from conda-forge by micromamba, and from apt, which takes root or sudo.
set -euo pipefail
cd "$(dirname "$0")/.."
work=$PWD/build/platforms
mkdir -p "$work"
# Stages run side by side, and only one may install at a time.
exclusively() { flock "$work/lock" "$@"; }
build_needs="setuptools Cython numpy"
test_needs="numpy ml_dtypes pytest hypothesis rich matplotlib einops"

system_packages() {
    dpkg -s "$@" >/dev/null 2>&1 && return
    echo "Installing $* with apt"
    sudo=$([ "$(id -u)" = 0 ] || echo sudo)
    exclusively $sudo sh -c "apt-get update -qq && apt-get install -qq --no-install-recommends $*"
}

conda_packages() { # folder, conda's name of the platform, packages
    [ -d "$work/$1/conda-meta" ] && return
    command -v micromamba >/dev/null || { echo "This stage needs micromamba on the PATH." >&2 && exit 1; }
    folder=$work/$1 platform=$2
    shift 2
    CONDA_SUBDIR=$platform exclusively micromamba create -qy -p "$folder" -c conda-forge "$@" ||
        { rm -rf "$folder" && echo "micromamba could not install $* for $platform." >&2 && exit 1; }
}

# The Zig that pyproject.toml asks for on Windows.
zig_need=$(grep -o 'ziglang[^;]*' pyproject.toml | head -n 1)
python=$work/tools/bin/python
exclusively sh -c "[ '$work/tools/ready' -nt pyproject.toml ] ||
    { python3 -m venv '$work/tools' && '$python' -m pip install -qU '$zig_need' $build_needs && touch '$work/tools/ready'; }"
zig=$("$python" -c 'import ziglang; print(ziglang.__path__[0])')/zig

# Enters a copy of the project, in which only what has changed is compiled again.
enter_copy() {
    system_packages rsync
    rsync -rpc --delete --exclude='*.so' --exclude=__pycache__ paddle_cy tests bench examples docs tools \
        setup.py pyproject.toml README.md "$work/$1"
    cd "$work/$1"
}

kernels() {
    for target in x86_64-windows-gnu aarch64-windows-gnu x86_64-macos aarch64-macos x86_64-linux-musl \
        aarch64-linux-gnu powerpc64le-linux-gnu riscv64-linux-gnu; do
        make -s -j2 -C tests/native kernels OUT="$work/kernels/$target" CC="$zig cc -target $target" \
            EXTRA="-O0 -g0 -fno-sanitize=undefined -Werror"
        echo "The kernels compile for $target"
    done
}

native_check() { # Zig's target, its other flags, the emulator
    echo "Native checks for $1 $2"
    make -s -j2 -C tests/native OUT="$work/native/$1" CC="$zig cc -target $1 $2" \
        EXTRA="-g0 ${3:+-DNO_THREADS_AFTER_FORK}"
    $3 "$work/native/$1/check" 300
}

native() {
    system_packages qemu-user
    native_check x86_64-linux-musl "" ""
    native_check aarch64-linux-musl "-mcpu=apple_m1 -DPC_ONLY_POSIX" qemu-aarch64
    native_check powerpc64le-linux-musl "" qemu-ppc64le
}

# As python.org's Python builds: one Clang command for both CPUs. Zig lends its copy of Apple's headers.
macos() {
    system_packages clang lld llvm
    CONDA_OVERRIDE_OSX=11 conda_packages macos-python osx-arm64 python=3.13
    "$python" -m pip install -qU --no-compile --target "$work/macos-numpy" --platform macosx_14_0_arm64 \
        --only-binary :all: "$("$python" -m pip freeze | grep ^numpy==)"
    enter_copy macos
    libc=${zig%/*}/lib/libc
    mkdir -p bin && ln -sf "$(llvm-config --bindir)/llvm-lipo" bin/lipo
    clang="clang -target x86_64-apple-macos11 -arch arm64 -arch x86_64 -B$PWD/bin"
    clang="$clang -D_Float16=short" # in Apple's math.h, and unknown to Clang 14
    headers="-I$work/macos-python/include/python3.13 -I$work/macos-numpy/numpy/_core/include"
    CC="$clang -nostdlibinc -isystem $libc/include/any-macos-any $headers" \
        LDSHARED="$clang -fuse-ld=lld -bundle -undefined dynamic_lookup -L$libc/darwin" \
        PADDLE_CY_BUILD_FLAGS=-O0 "$python" setup.py --quiet build_ext --inplace
    for extension in $(find paddle_cy -name '*.so'); do
        bin/lipo "$extension" -verify_arch arm64 x86_64
    done
    echo "Every extension links for macOS, on both CPUs"
}

windows_python() { # Its standard streams have to be pipes.
    : | wine "$work/windows-python/python.exe" "$@" 2>&1 | cat
}

# `pip install .` as on Windows itself, with no compiler installed. What it depends on is unpacked from
# outside, since wine takes minutes over Zig's 18,000 files.
windows() {
    system_packages wine wine64
    conda_packages windows-python win-64 python=3.11
    export WINEPREFIX="$work/wine" WINEDEBUG=-all WINEDLLOVERRIDES='ucrtbase=n,b' WINEPATH="Z:$work/windows-python/Library/bin"
    packages=$work/windows-python/Lib/site-packages
    [ -d "$packages/ziglang" ] || "$python" -m pip install -qU --no-compile --target "$packages" --platform win_amd64 \
        --python-version 3.11 --only-binary :all: "$zig_need" $build_needs $test_needs safetensors pip colorama
    cc="$zig cc -target x86_64-windows-gnu -O2 -s"
    $cc tools/wine/zig.c -DNATIVE_ZIG="\"$zig\"" -o "$packages/ziglang/zig.exe"
    $cc tools/wine/bcryptprimitives.c -shared -o "$work/windows-python/bcryptprimitives.dll"
    enter_copy windows
    mkdir -p "$work/temporary" && export TMPDIR=$work/temporary
    windows_python -m pip install --no-index --no-build-isolation --check-build-dependencies .
    mv paddle_cy sources # or they would hide what was installed
    trap 'mv sources paddle_cy' EXIT
    windows_python -m pytest -q --ignore tests/native --ignore tests/test_architecture.py "$@"
}

enter_free_threaded_copy() {
    conda_packages free-threaded-python linux-64 python=3.14 python-freethreading pip
    exe=$work/free-threaded-python/bin/python
    exclusively "$exe" -m pip install -q $build_needs $test_needs "safetensors>=0.9.0rc0"
    enter_copy "$1"
}

free_threaded() {
    enter_free_threaded_copy free-threaded
    "$exe" setup.py --quiet build_ext --inplace
    "$exe" -m pytest -q --ignore tests/native/test_native.py "$@"
}

# ThreadSanitizer on the extensions and kernels. The interpreter lacks it, so tests/races stands in for its part.
races() {
    enter_free_threaded_copy races
    include=$("$exe" -c 'import sysconfig; print(sysconfig.get_path("include"))')
    wraps=$(sed -n 's/^WRAP\w*(\(\w*\),.*/-Wl,--wrap=\1/p' tests/races/annotations.c | xargs)
    export ANNOTATIONS=$PWD/annotations.so
    gcc -O1 -shared -fPIC -I"$include" tests/races/annotations.c $wraps -o "$ANNOTATIONS"
    CC=gcc LDSHARED="gcc -shared $wraps -Wl,--no-as-needed $ANNOTATIONS" PADDLE_CY_BUILD_FLAGS="-O0 -g1 -fsanitize=thread" \
        "$exe" setup.py --quiet build_ext --inplace
    LD_PRELOAD=$(gcc -print-file-name=libtsan.so) OPENBLAS_NUM_THREADS=1 \
        TSAN_OPTIONS="ignore_noninstrumented_modules=1" \
        "$exe" -m pytest -q --capture=sys -p tests.races.annotations tests/races "$@"
}

packaging() {
    conda_packages actionlint linux-64 actionlint
    "$work/actionlint/bin/actionlint" .github/workflows/*.yml
    exclusively "$python" -m pip install -q cibuildwheel
    for platform in linux macos windows; do
        "$python" -m cibuildwheel --platform $platform --print-build-identifiers | xargs
    done
}

stage=$(echo "$1" | tr - _)
shift
"$stage" "$@"
