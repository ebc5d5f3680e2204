"""Allocation, copy, cast, assignment and concatenation: checked here, and carried out by a back end."""

from libc.stdint cimport INT64_MAX, int64_t

from paddle_cy._array._backend cimport backend_for
from paddle_cy._array._deferral cimport Deferral, current_deferral
from paddle_cy._array._dtype cimport BOOL, check_cast, code_of, is_complex, promote_codes
from paddle_cy._array._layout cimport (
    Scratch, broadcast_strides, copy_layout, lies_under, may_overlap, normalize_axis, pack_strides,
    read_shape, same_shape, shape_of, start_layout,
)
from paddle_cy._array._storage cimport Storage, note_write
from paddle_cy._array._strided cimport check_writable, hold, hold_bytes, is_ready, is_scalar, make, settle

import warnings

from numpy.exceptions import ComplexWarning

from paddle_cy._place import CPU as _CPU

cdef object CPU = _CPU


cdef Strided allocate(Layout *layout, object place, bint zeroed):
    """A new C-ordered tensor of the layout's shape and dtype. Overwrites the layout's other fields."""
    cdef Storage storage = backend_for(place).allocate(pack_strides(layout), zeroed)
    layout.data = storage.data
    return make(storage, layout)


def empty(shape, dtype, place, bint zeroed=False):
    """A new C-ordered tensor on a Place."""
    cdef Scratch scratch
    read_shape(shape, start_layout(&scratch, NULL, code_of(dtype)))
    return allocate(&scratch.layout, place, zeroed)


cdef inline int warn_if_discarding(int source, int target) except -1:
    if is_complex(source) and not is_complex(target) and target != BOOL:
        warnings.warn("Casting complex values to real discards the imaginary part", ComplexWarning)
    return 0


cdef inline int transfer(Strided target, Strided source) except -1:
    if not source.storage.on_host:
        settle(source)  # a trace refuses reads this way on every place
    backend_for(target.storage.place if source.storage.on_host else source.storage.place).copy(target, source)
    return 0


cdef Strided copy_as(Strided source, int dtype, object place):
    """A copy that has its bytes."""
    cdef Scratch scratch
    warn_if_discarding(source.layout.dtype, dtype)
    copy_layout(&scratch, &source.layout).dtype = dtype
    cdef Strided result = allocate(&scratch.layout, place, False)
    transfer(result, source)
    return result


cdef Strided copy_lazily(Strided source, int dtype, object place):
    """One that may be pending."""
    cdef Deferral deferral = None if is_ready(source) else current_deferral()
    cdef bint stays = place is (CPU if source.storage.on_host else source.storage.place)
    cdef Strided result = None if deferral is None or not stays else deferral.copy(hold(source), dtype)
    if result is None:
        result = copy_as(source, dtype, place)
    else:
        warn_if_discarding(source.layout.dtype, dtype)
    result.is_array = not is_scalar(source)
    return result


def copy(Strided source not None, dtype=None, place=None):
    """A C-ordered copy, by default with the source's dtype and on its place."""
    cdef int code = source.layout.dtype if dtype is None else code_of(dtype)
    return copy_lazily(source, code, source.storage.place if place is None else place)


cdef Strided on_host(Strided tensor):
    return tensor if tensor.storage.on_host else copy_as(tensor, tensor.layout.dtype, CPU)


cpdef assign(Strided target, Strided source):
    """target[...] = source, with broadcasting and casting, from any place and under any overlap."""
    cdef Scratch scratch
    cdef bint are_ready = is_ready(target) and is_ready(source)
    if not are_ready:
        target, source = hold(target), hold(source)
    cdef Layout *spread = copy_layout(&scratch, &target.layout)
    check_writable(target)
    if not broadcast_strides(spread, &source.layout):
        raise ValueError(f"could not broadcast a value of shape {shape_of(&source.layout)} "
                         f"into shape {shape_of(&target.layout)}")
    warn_if_discarding(source.layout.dtype, target.layout.dtype)
    if not are_ready:
        if (deferral := current_deferral()) is not None and (<Deferral>deferral).assign(target, source):
            return
        target, source = hold_bytes(target), hold_bytes(source)
    if may_overlap(&target.layout, &source.layout):
        spread.data = source.layout.data
        if target.layout.dtype == source.layout.dtype and lies_under(spread, &target.layout):
            return  # `t[key] += v` ends by assigning a view to itself
        source = copy_as(source, source.layout.dtype, source.storage.place)
        broadcast_strides(spread, &source.layout)
    if not same_shape(spread, &source.layout):
        spread.data, spread.dtype = source.layout.data, source.layout.dtype
        source = make(source.storage, spread)
    note_write(target.storage)
    transfer(target, source)


cpdef object common_place(tuple operands):
    """Where the tensors among the operands meet: CPU and pinned mix, and other places must be one."""
    cdef Storage first = None, storage
    cdef bint mixed = False
    for operand in operands:
        if isinstance(operand, Strided):
            storage = (<Strided>operand).storage
            if first is None:
                first = storage
            elif storage.place is not first.place:
                if not (storage.on_host and first.on_host):
                    raise ValueError(f"cannot mix tensors on {first.place!r} and {storage.place!r}")
                mixed = True
    return CPU if mixed or first is None else first.place


cdef inline const Layout *layout_of(object piece) except NULL:
    """A checked cast would let None through, and a subclass's methods can return anything."""
    if not isinstance(piece, Strided):
        raise TypeError(f"only tensors can be concatenated, got {type(piece).__name__}")
    return &(<Strided>piece).layout


cdef unsigned int join_shapes(Layout *joined, tuple pieces, int axis) except 0:
    """Sums the pieces' lengths along `axis` into the first one's layout. Returns the set of their dtypes."""
    cdef const Layout *piece
    cdef unsigned int dtypes = 0
    cdef int64_t total = 0
    cdef Py_ssize_t position
    for position in range(len(pieces)):
        piece = layout_of(pieces[position])
        if piece.ndim == joined.ndim:
            joined.shape[axis] = piece.shape[axis]
        if not same_shape(joined, piece):
            raise ValueError(f"cannot concatenate along axis {axis}: input 0 has shape {pieces[0].shape}, "
                             f"but input {position} has shape {shape_of(piece)}")
        if piece.shape[axis] > INT64_MAX - total:
            raise ValueError(f"the total length along axis {axis} is too big")
        total += piece.shape[axis]
        dtypes |= 1u << piece.dtype
    joined.shape[axis] = total
    return dtypes


cdef Strided clear_of(Strided target, Strided x):
    return copy_as(x, x.layout.dtype, x.storage.place) if may_overlap(&target.layout, &x.layout) else x


def concat(*pieces, axis, dtype=None, casting="same_kind"):
    """`join`, called as an op's kernel is."""
    return join(pieces, axis, None, dtype, casting)


def join(tuple pieces not None, axis, Strided out, dtype, casting, /):
    """Joins tensors along an axis, into `out` or into a new C-ordered tensor."""
    if not pieces:
        raise ValueError("need at least one tensor to concatenate")
    cdef Scratch scratch
    cdef Layout *joined = copy_layout(&scratch, layout_of(pieces[0]))
    if joined.ndim == 0:
        raise ValueError("zero-dimensional tensors cannot be concatenated")
    cdef int code, along = normalize_axis(axis, joined.ndim)
    cdef unsigned int dtypes = join_shapes(joined, pieces, along)

    if out is not None:
        joined.dtype = out.layout.dtype
    else:
        joined.dtype = promote_codes(dtypes) if dtype is None else code_of(dtype)
    # Every piece can be cast to the pieces' own common dtype.
    if casting != "same_kind" or (dtypes != 1u << joined.dtype and (out is not None or dtype is not None)):
        for code in range(32):
            if dtypes >> code & 1:
                check_cast(code, joined.dtype, casting)
                warn_if_discarding(code, joined.dtype)

    cdef Deferral deferral = current_deferral()
    if out is None:
        place = common_place(pieces)
        if deferral is not None and (out := deferral.concat(joined, pieces, along)) is not None:
            return out
        out = allocate(joined, place, False)
    else:
        place = common_place((out, *pieces))
        check_writable(out)
        if not same_shape(joined, &out.layout):
            raise ValueError(f"`out` has shape {shape_of(&out.layout)}, not the result's {shape_of(joined)}")
        if deferral is not None and (whole := deferral.concat(joined, pieces, along)) is not None:
            assign(out, whole)
            return out
        pieces = tuple([clear_of(hold_bytes(out), hold_bytes(piece)) for piece in pieces])
        note_write(out.storage)
    backend_for(place).concat(out, pieces, along)
    return out
