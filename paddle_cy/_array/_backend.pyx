"""What a place must be able to do, and the table of the back ends that do it."""

from paddle_cy._array._dtype cimport INT64
from paddle_cy._array._layout cimport Layout, Scratch, append_axis, pack_strides, start_layout
from paddle_cy._array._strided cimport make

from paddle_cy._place import CPU as _CPU
from paddle_cy._place import PlaceUnavailableError

cdef object CPU = _CPU
cdef Backend cpu_backend = None
cdef dict backends = {}
cdef dict loaders = {}


cdef class MaskScan:
    """A mask, how many of its elements are true, and whatever else its back end kept from counting them."""

    def __cinit__(self, Strided mask not None, int64_t count, state=None):
        self.mask, self.count, self.state = mask, count, state


cdef class Backend:
    """One place's memory and movement. Callers have checked shapes, flags and overlap already."""

    cpdef Storage allocate(self, int64_t nbytes, bint zeroed):
        """New memory on this place."""
        raise NotImplementedError

    cpdef copy(self, Strided target, Strided source):
        """target[...] = source, casting. A device's back end also gets the copies to and from the host."""
        raise NotImplementedError

    cpdef concat(self, Strided target, tuple pieces, int axis):
        """target[...] = the pieces joined along `axis`, casting."""
        raise NotImplementedError

    # Indexing. Every tensor is on this place, and only `scan_mask` is ever given an empty one. Nothing is
    # cast. Operands may have any strides, and a broadcast one has zeros among them.

    cpdef bint gather(self, Strided target, Strided source, tuple indices, int axis) except -1:
        """target[...] = source[(slice(None),) * axis + indices]. Returns whether all indices were in range.

        The target is C-ordered. The indices have one shape, of at least one axis, and any integer dtypes.
        A negative index counts from the end, and uint64 is read as int64.
        """
        raise NotImplementedError

    cpdef bint scatter(self, Strided target, Strided source, tuple indices, int axis, bint add) except -1:
        """target[(slice(None),) * axis + indices] = source, which has the selected shape; the last write in
        C order wins. Returns False, with nothing written, if an index is out of range.

        With `add`, every value is added instead, in C order. Bools add as `or`; 16-bit floats never come.
        """
        raise NotImplementedError

    cpdef MaskScan scan_mask(self, Strided mask):
        """Counts the non-zero bytes of a bool tensor of at least one axis."""
        raise NotImplementedError

    cpdef nonzero(self, Strided target, MaskScan scan):
        """Fills a C-ordered int64 target of shape (mask.ndim, count) with the true elements' coordinates."""
        raise NotImplementedError

    cpdef compress(self, Strided target, Strided source, MaskScan scan, int axis):
        """`gather` with a mask in the place of indices. A back end overrides this only to be faster."""
        self.gather(target, source, self.coordinates(scan), axis)

    cpdef expand(self, Strided target, Strided source, MaskScan scan, int axis):
        """`scatter` with a mask in the place of indices. A back end overrides this only to be faster."""
        self.scatter(target, source, self.coordinates(scan), axis, False)

    cdef tuple coordinates(self, MaskScan scan):
        """The rows that `nonzero` fills."""
        cdef Scratch scratch
        cdef Layout *rows = start_layout(&scratch, NULL, INT64)
        append_axis(rows, scan.mask.layout.ndim, 0)
        append_axis(rows, scan.count, 0)
        cdef Storage storage = self.allocate(pack_strides(rows), False)
        rows.data = storage.data
        if scan.count:
            self.nonzero(make(storage, rows), scan)
        cdef Layout row = Layout(rows.data, rows.shape + 1, rows.strides + 1, 1, INT64)
        cdef list result = []
        for _ in range(rows.shape[0]):
            result.append(make(storage, &row))
            row.data += 8 * scan.count
        return tuple(result)

    def run_pass(self, steps, axes, operands):
        """A device's answer to a fused pass. False, with nothing written, if that is too large.

        A step is its action, its dtype, the positions of its inputs, and what its op gave to the `Deferral`.
        The actions are those of the tile driver: load, cast, retype, apply, store and at most one fold, over
        `axes`. Each load, store and fold has a tensor of the pass's shape among the operands, in their order,
        and each "number" has eight bytes.
        """
        raise NotImplementedError

    def stream_handle(self):
        """A device's stream as DLPack numbers it, for a producer to make wait. None is the default stream."""
        return None

    def made_current(self):
        """A context manager, within which other libraries take this device for the current one."""
        raise NotImplementedError

    def hand_over(self, stream):
        """Makes a DLPack consumer's stream wait for the work that is queued on this device."""
        raise NotImplementedError


def register_loader(type place_type, loader):
    """`loader(place)` gives the back end of such a place on first use, or raises PlaceUnavailableError."""
    loaders[place_type] = loader


cpdef Backend backend_for(object place):
    """The back end of a Place."""
    global cpu_backend
    if place is CPU and cpu_backend is not None:
        return cpu_backend
    if place not in backends:
        if type(place) not in loaders:
            raise PlaceUnavailableError(f"{place!r} is not available: paddle_cy has no back end for it. "
                                        "Use CPUPlace(), or PaddlePaddle itself for this device.")
        backends.setdefault(place, loaders[type(place)](place))
        cpu_backend = backends.get(CPU)
    return backends[place]
