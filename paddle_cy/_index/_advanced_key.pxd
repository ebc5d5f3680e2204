cimport cython

from paddle_cy._array._layout cimport Layout


@cython.final
@cython.no_gc
cdef class AdvancedKey:
    cdef tuple basic  # the key with whole slices in the place of its arrays, and without its bools
    cdef list arrays  # its index arrays and masks, as tensors
    cdef int truth  # -1 without bools; otherwise whether all are true
    cdef bint is_whole_mask  # it is one mask over every axis, and nothing else
    cdef int position  # how many of the axes that are not indexed come before the indices' shape
    cdef int count  # of indexed axes
    cdef unsigned char view_axes[64]  # each indexed axis in the view that `basic` selects
    cdef unsigned char source_axes[64]  # and in the tensor, for messages

    cdef int arrange(self, Layout *table, const Layout *view) except -1


cpdef object read_item(object item)
cdef tuple read_items(object key)
cdef AdvancedKey read_key(tuple items, int ndim)
