"""DLPack capsules that are built by hand."""

import ctypes

import numpy as np

Dims = ctypes.POINTER(ctypes.c_int64)
Deleter = ctypes.CFUNCTYPE(None, ctypes.c_void_p)


class Versioned(ctypes.Structure):
    _fields_ = (
        ("major", ctypes.c_uint32),
        ("minor", ctypes.c_uint32),
        ("context", ctypes.c_void_p),
        ("deleter", Deleter),
        ("flags", ctypes.c_uint64),
        ("data", ctypes.c_void_p),
        ("device_type", ctypes.c_int32),
        ("device_id", ctypes.c_int32),
        ("ndim", ctypes.c_int32),
        ("code", ctypes.c_uint8),
        ("bits", ctypes.c_uint8),
        ("lanes", ctypes.c_uint16),
        ("shape", Dims),
        ("strides", Dims),
        ("byte_offset", ctypes.c_uint64),
    )


def c_api(name, result, *arguments):
    return ctypes.PYFUNCTYPE(result, *arguments)((name, ctypes.pythonapi))


new_capsule = c_api("PyCapsule_New", ctypes.py_object, ctypes.c_void_p, ctypes.c_char_p, ctypes.c_void_p)
pointer_in = c_api("PyCapsule_GetPointer", ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
rename = c_api("PyCapsule_SetName", ctypes.c_int, ctypes.py_object, ctypes.c_char_p)
NAME, USED = b"dltensor_versioned", b"used_dltensor_versioned"


def dims(*values):
    return (ctypes.c_int64 * len(values))(*values)


class Handmade:
    """A producer of 2x3 int32 values with NULL strides, any field of which can be replaced."""

    def __init__(self, **fields):
        self.values, self.deleted = np.arange(8, dtype=np.int32), []
        self.managed = Versioned(
            major=1, deleter=Deleter(self.deleted.append), data=self.values.ctypes.data, device_type=1
        )
        for name, value in {"ndim": 2, "bits": 32, "lanes": 1, "shape": dims(2, 3), **fields}.items():
            setattr(self.managed, name, value)

    def __dlpack__(self, **options):
        return new_capsule(ctypes.addressof(self.managed), NAME, None)
