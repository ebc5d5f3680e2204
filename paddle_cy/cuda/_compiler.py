"""Turns the files in kernels/ into machine code with NVRTC, and keeps the results on disk."""

from __future__ import annotations

import contextlib
import ctypes
import functools
import hashlib
import os
import re
import sys
import tempfile
from collections.abc import Iterable
from pathlib import Path

from paddle_cy._place import PlaceUnavailableError

_KERNELS = Path(__file__).with_name("kernels")
# Contraction is off, as on the CPU, so that both round alike. Matmul asks for its fused operations by name.
_OPTIONS = ["--std=c++17", "--fmad=false"]
_OLDEST_CUDA, _NEWEST_CUDA = 12, 13
_OLDEST_CARD = 60  # the first with atomic sums of doubles


@functools.cache
def _text_of(file: str) -> str:
    """A kernel file with our own headers written into it, so that the cache's key covers them."""
    text = (_KERNELS / file).read_text()
    return re.sub(r'#include "(.+)"', lambda match: _text_of(match[1]), text)


def source_of(file: str, settings: Iterable[tuple[str, object]]) -> str:
    """The whole source of one variant of a kernel file. The settings become macros."""
    return "".join(f"#define {name} {value}\n" for name, value in settings) + _text_of(file)


def _toolkits(major: int) -> list[Path]:
    """Folders that may hold `lib` and `include`: NVIDIA's wheels, then installed toolkits."""
    wheels = [f"cu{major}", "cuda_nvrtc", "cuda_runtime", "cublas"]
    installed = [os.environ.get("CUDA_HOME"), os.environ.get("CUDA_PATH"), "/usr/local/cuda", "/usr"]
    folders = [Path(entry, "nvidia", wheel) for entry in sys.path if entry for wheel in wheels]
    return folders + [Path(folder) for folder in installed if folder]


def library_path(name: str, major: int) -> str:
    """One of NVIDIA's libraries in the first toolkit that has it, or else its name for the loader to find."""
    file = f"lib{name}.so.{major}"
    paths = (folder / lib / file for folder in _toolkits(major) for lib in ("lib", "lib64"))
    return next((str(path) for path in paths if path.exists()), file)


def _how_to_install(major: int) -> str:
    suffix = f"=={major}.*" if major > 12 else f"-cu{major}"
    return f"Run `pip install 'nvidia-cuda-nvrtc{suffix}' 'nvidia-cuda-runtime{suffix}'`, or set CUDA_HOME."


class Compiler:
    """NVRTC of one major version."""

    def __init__(self, major: int, library: str | None = None) -> None:
        self._path = library or library_path("nvrtc", major)
        headers = [each / "include" for each in _toolkits(major) if (each / "include/cuda_fp16.h").exists()]
        try:
            self._nvrtc = ctypes.CDLL(self._path)
            self._include = headers[0]
        except (OSError, IndexError) as error:
            raise PlaceUnavailableError(
                f"CUDA kernels need {self._path} and cuda_fp16.h, and one of them is missing. "
                + _how_to_install(major)
            ) from error
        version, count = (ctypes.c_int(), ctypes.c_int()), ctypes.c_int()
        self._nvrtc.nvrtcVersion(*map(ctypes.byref, version))
        self.version = [part.value for part in version]
        self._nvrtc.nvrtcGetNumSupportedArchs(ctypes.byref(count))
        self._nvrtc.nvrtcGetSupportedArchs(known := (ctypes.c_int * count.value)())
        self.capabilities: list[int] = sorted(known)
        # NVRTC opens this by name alone, and a wheel's folder is not on the loader's path.
        for builtins in Path(self._path).parent.glob("libnvrtc-builtins.so.{}.{}".format(*self.version)):
            ctypes.CDLL(str(builtins))

    def _read(self, program: ctypes.c_void_p, what: str) -> bytes:
        size = ctypes.c_size_t()
        getattr(self._nvrtc, f"nvrtcGet{what}Size")(program, ctypes.byref(size))
        buffer = ctypes.create_string_buffer(size.value)
        getattr(self._nvrtc, f"nvrtcGet{what}")(program, buffer)
        return buffer.raw

    def compile(self, source: str, architecture: str) -> bytes:
        """A source's cubin for an architecture such as "sm_80", or its PTX for one such as "compute_80"."""
        options = [*_OPTIONS, f"--gpu-architecture={architecture}", f"--include-path={self._include}"]
        if self.version >= [12, 9]:
            options.append("--no-cache")  # its own cache would double ours
        program, array = ctypes.c_void_p(), (ctypes.c_char_p * len(options))(*map(os.fsencode, options))
        if self._nvrtc.nvrtcCreateProgram(
            ctypes.byref(program), source.encode(), b"kernel.cu", 0, None, None
        ):
            raise MemoryError("NVRTC could not create a program")
        try:
            if self._nvrtc.nvrtcCompileProgram(program, len(options), array):
                log = self._read(program, "ProgramLog").rstrip(b"\0").decode(errors="replace")
                raise RuntimeError(f"NVRTC could not compile a kernel for {architecture}:\n{log}")
            return self._read(program, "CUBIN" if architecture.startswith("sm_") else "PTX")
        finally:
            self._nvrtc.nvrtcDestroyProgram(ctypes.byref(program))

    def cached(self, source: str, architecture: str) -> bytes:
        """`compile` through the disk cache. A damaged entry is replaced, and an unwritable cache left out."""
        key = repr((os.path.realpath(self._path), self.version, _OPTIONS, architecture, source))
        path = _cache_folder() / f"{hashlib.sha256(key.encode()).hexdigest()}.cubin"
        with contextlib.suppress(OSError):
            entry = path.read_bytes()
            if hashlib.sha256(entry[32:]).digest() == entry[:32]:
                return entry[32:]
        image = self.compile(source, architecture)
        with contextlib.suppress(OSError):
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(dir=path.parent) as folder:
                draft = Path(folder, path.name)
                draft.write_bytes(hashlib.sha256(image).digest() + image)
                draft.replace(path)
        return image


def _cache_folder() -> Path:
    if chosen := os.environ.get("PADDLE_CY_KERNEL_CACHE"):
        return Path(chosen)
    return Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "paddle_cy", "kernels")


@functools.cache
def compiler_for(driver_version: int, capability: int) -> tuple[Compiler, str]:
    """The newest NVRTC that serves a driver and a card, such as 12040 and 86, and the target to ask for.

    A card that no NVRTC knows gets PTX, which the driver translates.
    """
    newest, card = driver_version // 1000, f"a GPU of compute capability {capability / 10}"
    if newest < _OLDEST_CUDA:
        raise PlaceUnavailableError(
            f"the NVIDIA driver is for CUDA {newest}.{driver_version // 10 % 100}, "
            f"and {_OLDEST_CUDA}.0 is the oldest that is supported. Update the driver."
        )
    if capability < _OLDEST_CARD:
        raise PlaceUnavailableError(f"{card} is too old: {_OLDEST_CARD / 10} is the oldest that is supported")
    library, found = os.environ.get("PADDLE_CY_NVRTC"), []
    for major in range(newest, _OLDEST_CUDA - 1, -1):
        with contextlib.suppress(PlaceUnavailableError):
            compiler = Compiler(major, library)
            if compiler.version[0] <= newest:
                if capability in compiler.capabilities:
                    return compiler, f"sm_{capability}"
                found.append(compiler)
    for compiler in found:
        if older := [each for each in compiler.capabilities if each < capability]:
            return compiler, f"compute_{older[-1]}"
    needed = min(newest, _NEWEST_CUDA if capability >= 75 else _OLDEST_CUDA)
    raise PlaceUnavailableError(
        f"{card}, with a driver for CUDA {newest}, needs NVRTC {needed} and cuda_fp16.h, which "
        + (f"PADDLE_CY_NVRTC={library} does not give. " if library else "were not found. ")
        + _how_to_install(needed)
    )
