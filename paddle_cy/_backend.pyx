"""What a place must be able to do, and the table of the back ends that do it."""

from paddle_cy._place import CPU as _CPU
from paddle_cy._place import PlaceUnavailableError

cdef object CPU = _CPU
cdef Backend cpu_backend = None
cdef dict backends = {}
cdef dict loaders = {}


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

    def stream_handle(self):
        """A device's stream as DLPack numbers it, for a producer to make wait. None is the default stream."""
        return None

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
