"""A pytest plugin: shows ThreadSanitizer Python's locks and allocator, beside `annotations.c`."""

import _thread
import ctypes
import importlib
import os
import pkgutil
import threading

runtime = ctypes.PyDLL(None)
acquire, release = runtime["__tsan_acquire"], runtime["__tsan_release"]
acquire.argtypes = release.argtypes = [ctypes.c_void_p]


class SeenLock:
    def __init__(self, make=threading.Lock):
        self._lock = make()

    def acquire(self, *arguments, **keywords):
        if taken := self._lock.acquire(*arguments, **keywords):
            acquire(id(self))
        return taken

    def release(self, *_):
        release(id(self))
        self._lock.release()

    __enter__, __exit__ = acquire, release

    def __getattr__(self, name):
        return getattr(self._lock, name)


class SeenRLock(threading._PyRLock):
    def __init__(self):
        super().__init__()
        self._block = SeenLock()


threading.Lock, threading.RLock, _thread.RLock = SeenLock, SeenRLock, SeenRLock
ctypes.PyDLL(os.environ["ANNOTATIONS"]).watch_allocators()

# Python's import lock is unseen too, so what a module makes has to be there before the threads are.
for module in pkgutil.walk_packages(importlib.import_module("paddle_cy").__path__, "paddle_cy."):
    importlib.import_module(module.name)
