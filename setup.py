"""Builds the Cython extensions and the C kernels. Everything else is in pyproject.toml."""

import contextlib
import os
import re
import shlex
import subprocess
import sysconfig
import tempfile
from concurrent.futures import ThreadPoolExecutor
from importlib.util import find_spec
from pathlib import Path, PureWindowsPath

import numpy
from Cython.Build import cythonize
from setuptools import Extension, setup
from setuptools.command.build import build
from setuptools.command.build_ext import build_ext
from setuptools.errors import PlatformError

KERNELS = Path("paddle_cy/_kernels")
JOBS = min(os.cpu_count() or 1, 8)

# No contraction and no fast-math, so that every instruction set gives the same bits.
COMMON_FLAGS = ["-g0", "-fno-strict-aliasing", "-ffp-contract=off", "-fno-math-errno", "-pthread"]
COMMON_FLAGS += ["-fno-lto"]  # conda's Python asks for it, which compiles twice and drops JUMP_FLAGS
KERNEL_FLAGS = ["-O3", "-std=gnu11", "-fno-trapping-math", "-falign-loops=32", "-fvisibility=hidden"]
# GCC takes None for too small a list or tuple, in branches that None never reaches.
CYTHON_FLAGS = ["-O2", "-fvisibility=hidden", "-Wno-array-bounds", "-Wno-stringop-overflow"]
CYTHON_FLAGS += ["-Wno-unknown-warning-option"]  # Clang has no such warning
AVX2_FLAGS = ["-mavx2", "-mf16c", "-mfma", "-mbmi", "-mbmi2"]
# Only these files get wider instructions, and they are entered only after a check of the CPU.
X86_FLAGS = {
    "avx2": AVX2_FLAGS,
    "avx512": [*AVX2_FLAGS, "-mavx512f", "-mavx512bw", "-mavx512vl", "-mavx512dq"],
}
# Skylake and its successors run a loop at half speed if its jump touches a 32-byte boundary. These are
# GCC's and Clang's spellings of the padding that avoids it.
JUMP_FLAGS = ["-Wa,-mbranches-within-32B-boundaries", "-mbranches-within-32B-boundaries"]
# These come last, so unlike CFLAGS they can lower the optimisation level, as the sanitized build does.
FINAL_FLAGS = os.environ.get("PADDLE_CY_BUILD_FLAGS", "").split()

DIRECTIVES = {
    "language_level": 3,
    "auto_pickle": False,
    "binding": False,
    "boundscheck": False,
    "cdivision": True,
    "freethreading_compatible": True,
    "wraparound": False,
    "embedsignature": True,
    "embedsignature.format": "clinic",
}

# What the compiler has to accept, and what to say if it does not.
REQUIREMENTS = {
    "typedef int vector __attribute__((vector_size(16)));": (
        "paddle_cy needs GCC or Clang to build, but `{compiler}` is missing or is neither: install one "
        "(build-essential on Debian, `xcode-select --install` on macOS, `pip install ziglang` on Windows), "
        "or name it in CC."
    ),
    '_Static_assert(sizeof(void *) == 8 && __BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "");': (
        "paddle_cy needs a 64-bit, little-endian Python and CPU, but `{compiler}` builds for another kind."
    ),
    "#include <Python.h>": (
        "paddle_cy needs the headers of Python and the C library to build, but `{compiler}` cannot use them: "
        "install them (python3-dev on Debian)."
    ),
}
ZIG_CPUS = {"win-amd64": "x86_64", "win-arm64": "aarch64", "win32": "x86"}


def windows_compiler(default):
    """MSVC has no vector extensions, so this is the Clang in the `ziglang` wheel, or MinGW's in CC."""
    from distutils.ccompiler import new_compiler  # setuptools provides it

    command = [word.strip('"') for word in shlex.split(os.environ.get("CC", ""), posix=False)]
    if not command or PureWindowsPath(command[0]).stem.lower() == "cl":  # conda's compilers set CC to MSVC
        target = f"{ZIG_CPUS[sysconfig.get_platform()]}-windows-gnu"
        wheel = find_spec("ziglang")
        command = [str(Path(wheel.origin).with_name("zig.exe")) if wheel else "zig", "cc", "-target", target]
    # Python's own header defines the second only for MSVC, and the third for no compiler.
    macros = [
        "-DNDEBUG",
        "-DMS_WIN64",
        *["-DPy_GIL_DISABLED=1"] * bool(sysconfig.get_config_var("Py_GIL_DISABLED")),
    ]
    compiler, linker = new_compiler(compiler="unix"), [*command, "-shared", "-s"]
    compiler.set_executables(compiler_so=command + macros, linker_so=linker, linker_so_cxx=linker)
    compiler.set_include_dirs(default.include_dirs)
    compiler.set_library_dirs(list(filter(os.path.isdir, default.library_dirs)))
    compiler.set_libraries(["api-ms-win-core-synch-l1-2-0"])
    return compiler


def owners_of(kernel: Path) -> set[str]:
    """A kernel that holds state (the block cache, the pool) is linked into one extension only."""
    storage, backend = "paddle_cy._array._storage", "paddle_cy._cpu._backend"
    if kernel.stem.startswith(("system_", "cgroup")):
        return {storage, backend}
    return {storage if kernel.stem == "memory" else backend}


def headers_of(source: Path) -> set[Path]:
    """The kernel headers that a C file includes, directly or through one another."""
    found: set[Path] = set()
    waiting = [source]
    while waiting:
        file = waiting.pop()
        for name in re.findall(r'^#include "(.+)"', file.read_text(), re.MULTILINE):
            header = next((path for path in (file.parent / name, KERNELS / name) if path.exists()), None)
            if header is not None and header not in found:
                found.add(header)
                waiting.append(header)
    return found


class BuildExtensions(build_ext):
    """Translates and compiles in parallel, with each kernel's own flags."""

    def run(self) -> None:
        if self.editable_mode:
            # pip offers a temporary folder, in which all that `make build` has made would be made again.
            defaults = build(self.distribution)
            defaults.ensure_finalized()
            self.build_lib, self.build_temp = defaults.build_platlib, defaults.build_temp
        super().run()

    def build_extensions(self) -> None:
        if self.compiler.compiler_type == "msvc":
            self.compiler = windows_compiler(self.compiler)
        for source, complaint in REQUIREMENTS.items():
            if not self.accepts(source):
                raise PlatformError(complaint.format(compiler=self.compiler.compiler_so[0]))
        self.choose_flags()
        translated = cythonize(
            self.extensions,
            build_dir="build/cython",
            compiler_directives=DIRECTIVES,
            nthreads=0 if os.name == "nt" else JOBS,  # a pool of processes can hang under wine
            quiet=True,
        )
        sources = {extension.name: extension.sources for extension in translated}
        kernels = sorted(KERNELS.rglob("*.c"))
        with ThreadPoolExecutor(JOBS) as pool:
            objects = dict(zip(kernels, pool.map(self.compile_kernel, kernels), strict=True))
            for extension in self.extensions:
                extension.sources = sources[extension.name]
                extension.extra_objects = [objects[k] for k in kernels if extension.name in owners_of(k)]
                headers = headers_of(Path(extension.sources[0]))
                extension.depends = [*extension.extra_objects, *map(str, headers)]
            list(pool.map(self.build_extension, self.extensions))

    def accepts(self, source: str, *flags: str) -> bool:
        command = [*self.compiler.compiler_so, *(f"-I{path}" for path in self.compiler.include_dirs), *flags]
        with tempfile.TemporaryDirectory() as folder, contextlib.suppress(OSError):
            Path(folder, "probe.c").write_text(source + "\n")
            command += ["-c", f"{folder}/probe.c", "-o", f"{folder}/probe.o"]
            return subprocess.run(command, capture_output=True, check=False).returncode == 0
        return False

    def choose_flags(self) -> None:
        """By the compiler's target, which need not be this machine. A universal2 build has two at once."""
        self.isa_flags, self.jump_flags = {}, []
        if self.accepts("#ifdef __x86_64__\n#error\n#endif"):
            return
        prefix = [] if self.accepts("#ifndef __x86_64__\n#error\n#endif") else ["-Xarch_x86_64"]
        for isa, flags in X86_FLAGS.items():
            self.isa_flags[isa] = [word for flag in flags for word in (*prefix, flag)]
        if self.accepts("", *prefix, "-mevex512"):  # where Clang has it, Zig leaves it off
            self.isa_flags["avx512"] += [*prefix, "-mevex512"]
        self.jump_flags = next(
            ([*prefix, flag] for flag in JUMP_FLAGS if self.accepts("", *prefix, flag)), []
        )

    def compile_kernel(self, source: Path) -> str:
        (target,) = self.compiler.object_filenames([str(source)], output_dir=self.build_temp)
        changed = max(path.stat().st_mtime for path in [source, *headers_of(source)])
        if self.force or not os.path.exists(target) or os.path.getmtime(target) < changed:
            isa_flags = self.isa_flags.get(source.stem.rpartition("_")[2], [])
            flags = COMMON_FLAGS + KERNEL_FLAGS + self.jump_flags + isa_flags + FINAL_FLAGS
            self.compiler.compile(
                [str(source)], self.build_temp, include_dirs=[str(KERNELS)], extra_postargs=flags
            )
        return target


def extension_for(source: Path) -> Extension:
    return Extension(
        ".".join(source.with_suffix("").parts),
        [str(source)],
        include_dirs=[str(KERNELS), numpy.get_include()],
        define_macros=[("NPY_NO_DEPRECATED_API", "NPY_2_0_API_VERSION")],
        extra_compile_args=[*COMMON_FLAGS, *CYTHON_FLAGS, *FINAL_FLAGS],
        extra_link_args=["-pthread"],
    )


if __name__ == "__main__":
    setup(
        ext_modules=[extension_for(source) for source in sorted(Path("paddle_cy").rglob("*.pyx"))],
        cmdclass={"build_ext": BuildExtensions},
    )
