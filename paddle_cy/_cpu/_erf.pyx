"""The error function and its complement, which NumPy lacks, as ufuncs over the C library's.

`cython.ufunc` would be shorter, but gives the ufunc one data pointer however many loops it has.
"""

cimport numpy as cnp
from libc cimport math

cnp.import_array()
cnp.import_ufunc()


cdef extern from "numpy/ufuncobject.h":
    void PyUFunc_e_e_As_f_f()


cdef void *loops[3]
cdef void *functions[6]
cdef char types[6]
loops[:] = [<void *>PyUFunc_e_e_As_f_f, <void *>cnp.PyUFunc_f_f, <void *>cnp.PyUFunc_d_d]
functions[:] = [
    <void *>math.erff, <void *>math.erff, <void *>math.erf,
    <void *>math.erfcf, <void *>math.erfcf, <void *>math.erfc,
]
types[:] = [cnp.NPY_FLOAT16, cnp.NPY_FLOAT16, cnp.NPY_FLOAT, cnp.NPY_FLOAT, cnp.NPY_DOUBLE, cnp.NPY_DOUBLE]


cdef object ufunc(char *name, void **own):
    return cnp.PyUFunc_FromFuncAndData(
        <cnp.PyUFuncGenericFunction *>loops, own, types, 3, 1, 1, cnp.PyUFunc_None, name, NULL, 0
    )


erf, erfc = ufunc("erf", functions), ufunc("erfc", functions + 3)
