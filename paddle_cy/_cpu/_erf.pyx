"""The error function, which NumPy lacks, as a ufunc over the C library's.

`cython.ufunc` would be shorter, but gives the ufunc one data pointer however many loops it has.
"""

cimport numpy as cnp
from libc cimport math

cnp.import_array()
cnp.import_ufunc()

cdef cnp.PyUFuncGenericFunction loops[2]
cdef void *functions[2]
cdef char types[4]
loops[0] = <cnp.PyUFuncGenericFunction><void *>cnp.PyUFunc_f_f
loops[1] = <cnp.PyUFuncGenericFunction><void *>cnp.PyUFunc_d_d
functions[:] = [<void *>math.erff, <void *>math.erf]
types[:] = [cnp.NPY_FLOAT, cnp.NPY_FLOAT, cnp.NPY_DOUBLE, cnp.NPY_DOUBLE]

erf = cnp.PyUFunc_FromFuncAndData(loops, functions, types, 2, 1, 1, cnp.PyUFunc_None, "erf", NULL, 0)
