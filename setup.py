"""Builds the Cython extensions and the C kernels. Everything else is in pyproject.toml."""

import os
import re
import subprocess
import sysconfig
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy
from Cython.Build import cythonize
from setuptools import Extension, setup
from setuptools.command.build import build
from setuptools.command.build_ext import build_ext

KERNELS = Path("paddle_cy/_kernels")
IS_X86 = "x86_64" in sysconfig.get_platform()
JOBS = min(os.cpu_count() or 1, 8)

# No contraction and no fast-math, so that every instruction set gives the same bits.
COMMON_FLAGS = ["-g0", "-fno-strict-aliasing", "-ffp-contract=off", "-fno-math-errno", "-pthread"]
KERNEL_FLAGS = ["-O3", "-std=gnu11", "-fno-trapping-math", "-falign-loops=32", "-fvisibility=hidden"]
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
    "wraparound": False,
    "embedsignature": True,
    "embedsignature.format": "clinic",
}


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
        translated = cythonize(
            self.extensions,
            build_dir="build/cython",
            compiler_directives=DIRECTIVES,
            nthreads=JOBS,
            quiet=True,
        )
        sources = {extension.name: extension.sources for extension in translated}
        kernels = sorted(KERNELS.rglob("*.c"))
        self.jump_flags = next(([flag] for flag in JUMP_FLAGS if IS_X86 and self.accepts(flag)), [])
        with ThreadPoolExecutor(JOBS) as pool:
            objects = dict(zip(kernels, pool.map(self.compile_kernel, kernels), strict=True))
            for extension in self.extensions:
                extension.sources = sources[extension.name]
                extension.extra_objects = [objects[k] for k in kernels if extension.name in owners_of(k)]
                headers = headers_of(Path(extension.sources[0]))
                extension.depends = [*extension.extra_objects, *map(str, headers)]
            list(pool.map(self.build_extension, self.extensions))

    def accepts(self, flag: str) -> bool:
        with tempfile.TemporaryDirectory() as folder:
            command = [*self.compiler.compiler_so, flag, "-c", "-xc", os.devnull, "-o", f"{folder}/empty.o"]
            return subprocess.run(command, capture_output=True, check=False).returncode == 0

    def compile_kernel(self, source: Path) -> str:
        (target,) = self.compiler.object_filenames([str(source)], output_dir=self.build_temp)
        changed = max(path.stat().st_mtime for path in [source, *headers_of(source)])
        if self.force or not os.path.exists(target) or os.path.getmtime(target) < changed:
            flags = COMMON_FLAGS + KERNEL_FLAGS + self.jump_flags
            if IS_X86:
                flags += X86_FLAGS.get(source.stem.rpartition("_")[2], [])
            flags += FINAL_FLAGS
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
        extra_compile_args=[*COMMON_FLAGS, "-O2", "-Wno-array-bounds", "-fvisibility=hidden", *FINAL_FLAGS],
        extra_link_args=["-pthread"],
    )


if __name__ == "__main__":
    setup(
        ext_modules=[extension_for(source) for source in sorted(Path("paddle_cy").rglob("*.pyx"))],
        cmdclass={"build_ext": BuildExtensions},
    )
