"""One outermost fused call: which of its ops wait, and the nodes that they become."""

cimport cython
from cpython.contextvars cimport PyContextVar_Reset, PyContextVar_Set, get_value
from libc.stdint cimport INT64_MAX, uint64_t
from libc.stdlib cimport getenv

from paddle_cy._array._deferral cimport CURRENT
from paddle_cy._array._dtype cimport dtype_of, itemsize_of
from paddle_cy._array._element cimport move_element
from paddle_cy._array._layout cimport (
    Scratch, broadcast_strides, copy_layout, has_distinct_elements, nbytes_of, pack_strides, same_shape,
    size_of, start_layout,
)
from paddle_cy._array._movement cimport copy_as
from paddle_cy._array._sharing cimport store
from paddle_cy._array._storage cimport check_seal, note_write, unborn
from paddle_cy._array._strided cimport hold, hold_bytes, is_on_cpu, is_pending, make, make_on_cpu
from paddle_cy._cpu cimport _backend as _cpu
from paddle_cy._exchange._export cimport host_view
from paddle_cy._fusion cimport _schedule
from paddle_cy._fusion._graph cimport (
    JOIN, MAX_AXES, Pending, abandon, is_held, new_node, node_at, node_of, replace, restate, result_of,
)
from paddle_cy._fusion._lock cimport take_turn
from paddle_cy._fusion._watch cimport begin_watch, can_wait, note_reader, release
from paddle_cy.cuda._loops cimport has_aligned_elements

from contextvars import Context

import numpy as np

cdef enum:
    SMALL = 256 << 10  # bytes that take less time to copy than a pass takes to start and store
    MAX_DEPTH = 2000  # of a chain; it bounds the memory of the nodes
    CHEAP = 2  # the highest cost of a loop that is bound by memory
    SPARE_BYTES = 16 << 20  # of tensors that only nodes may be keeping alive, beside four like the newest

cdef int64_t fewest = 1 << 16  # elements on which an op takes as long as making and planning its node
cdef int64_t MOST_BYTES = <int64_t>1 << 58  # beyond this, a pending tensor's addresses could be real ones
cdef tuple FOLD_NAMES = ("sum", "max", "min", "squares", "prod", "find")

# NumPy has its error state in a context variable. Asking for it by `geterr` would double a small op's time.
_probe = Context()
_probe.run(np.seterr, all="ignore")
cdef object ERROR_STATE = next(iter(_probe))
cdef tuple last_state = (False, False)


def set_fewest(int64_t count):
    """Sets the elements from which ops wait, so that tests can fuse small tensors. Returns the old count."""
    global fewest
    count, fewest = fewest, count
    return count


cdef Session open_session(bint for_numpy):
    cdef const char *setting = getenv("PADDLE_CY_FUSE")
    cdef bytes mode = b"" if setting == NULL else setting
    if for_numpy and mode and mode not in (b"log", b"off"):
        given = mode.decode(errors="replace")
        raise ValueError(f"PADDLE_CY_FUSE must be 'log', 'off' or empty, got {given!r}")
    cdef Session session = Session.__new__(Session)
    _turn = take_turn()
    session.fewest, _schedule.logs = INT64_MAX if mode == b"off" else fewest, mode == b"log"
    session.token, session.is_open, session.for_numpy = PyContextVar_Set(CURRENT, session), True, for_numpy
    begin_watch()
    return session


cdef inline bint is_whole(Strided x) noexcept:
    """Whether a pending tensor is all of its storage, with its axes in any order."""
    if x.layout.data != unborn() or nbytes_of(&x.layout) != x.storage.nbytes or node_of(x) is None:
        return False
    return has_distinct_elements(&x.layout)


@cython.final
cdef class Session(Deferral):
    cpdef bint is_strict(self) except -1:
        global last_state
        if not self.for_numpy:
            return False
        state = get_value(ERROR_STATE)
        _turn = take_turn()
        if state is not last_state[0]:
            last_state = (state, not {"raise", "call", "log"}.isdisjoint(np.geterr().values()))
        return last_state[1]

    cdef int check_cast(self, object value, int dtype) except -1:
        if not self.is_strict():
            return 0
        if isinstance(value, Strided) and (<Strided>value).storage.on_host:
            value = host_view(<Strided>value, False)
        if isinstance(value, (np.ndarray, np.generic)):
            value.astype(dtype_of(dtype), copy=False)
        elif isinstance(value, float):
            np.array(value, dtype_of(dtype))
        return 0

    cdef bint takes(self, const Layout *space, tuple operands) noexcept:
        cdef int64_t size = size_of(space)
        cdef bint is_worth = size >= self.fewest
        cdef void *place = NULL
        cdef Strided x
        for operand in operands:
            if isinstance(operand, Strided):
                x = <Strided>operand
                if place != NULL and place != <void *>x.storage.place:
                    return False
                place = <void *>x.storage.place
                if not is_on_cpu(x):
                    if x.storage.on_host or not has_aligned_elements(&x.layout):
                        return False
                    is_worth = self.fewest != INT64_MAX  # a launch costs more than a node, whatever its size
                is_worth |= is_pending(x)
        return is_worth and 0 < size < MOST_BYTES // 16 and space.ndim <= MAX_AXES

    cdef list gather(self, tuple operands, int64_t nbytes):
        """The operands to read, and last whether all can wait. None if there is nothing to gain."""
        cdef Strided x
        cdef list tensors = []
        cdef bint waits = True, has_pending = False
        if self.graph is not None and self.graph.retained > <int64_t>SPARE_BYTES + 4 * nbytes:
            self.drain("pending results were keeping too much memory alive")
            self.graph.retained = 0
        for operand in operands:
            if not isinstance(operand, Strided):
                tensors.append(None)
                continue
            x = hold(<Strided>operand)
            check_seal(x.storage)
            if is_pending(x):
                has_pending = True
            elif (not x.layout.ndim and x.storage.on_host) or (
                not can_wait(x) and nbytes_of(&x.layout) <= max(SMALL, nbytes // 64)
            ):
                x = copy_as(x, x.layout.dtype, x.storage.place)
            else:
                waits &= can_wait(x)
            tensors.append(x)
        tensors.append(waits)
        return tensors if waits or has_pending else None

    cdef Node begin(self, str name, int action, const Layout *layout, int64_t nbytes):
        if self.graph is None:
            self.graph = Graph()
        return new_node(self.graph, name, action, layout, nbytes)

    cdef int read(self, Node node, Strided x, Layout *layout) except -1:
        """`layout` has the shape in which the node sees x, and is overwritten."""
        cdef int64_t nbytes = x.storage.nbytes or nbytes_of(&x.layout)
        if not (x.storage.readers or x.storage.lent or is_pending(x)):
            node.retains += nbytes
            self.graph.retained += nbytes
        broadcast_strides(layout, &x.layout)
        layout.data, layout.dtype = x.layout.data, x.layout.dtype
        note_reader(x.storage)
        return node.read(x.storage, layout)

    cdef Strided finish(self, Node node, Layout *layout, list operands):
        cdef Strided result = result_of(node, layout)
        if not operands.pop():
            del operands[:]
            _schedule.store([node], "an operand is large, and others can write to it")
        elif node.depth >= MAX_DEPTH:
            _schedule.store([node], "the chain is too long for one pass")
        elif not self.is_open:  # this thread has a copy of the caller's context, and has been overtaken
            _schedule.store([node], "the function returned")
        return result

    cdef Strided copy(self, Strided source, int dtype):
        cdef Scratch result, seen
        self.check_cast(source, dtype)
        if not self.takes(&source.layout, (source,)):
            return None
        _turn = take_turn()
        copy_layout(&result, &source.layout).dtype = dtype
        cdef int64_t nbytes = pack_strides(&result.layout)
        operands = self.gather((source,), nbytes) if is_pending(source) or can_wait(source) else None
        if operands is None:
            return None
        name = "copy" if dtype == source.layout.dtype else "cast"
        cdef Node node = self.begin(name, _cpu.CAST, &result.layout, nbytes)
        self.read(node, operands[0], copy_layout(&seen, &source.layout))
        return self.finish(node, &result.layout, operands)

    cdef Strided concat(self, Layout *joined, tuple pieces, int axis):
        cdef Scratch seen
        cdef Strided piece
        for piece in pieces:
            self.check_cast(piece, joined.dtype)
        for piece in pieces:
            if is_pending(piece):
                break
        else:
            return None
        _turn = take_turn()
        cdef int64_t nbytes = pack_strides(joined)
        if not self.takes(joined, pieces) or (operands := self.gather(pieces, nbytes)) is None:
            return None
        cdef Node node = self.begin("concat", JOIN, joined, nbytes)
        node.axis = axis
        for piece in operands[:len(pieces)]:
            if size_of(&piece.layout):
                self.read(node, piece, copy_layout(&seen, &piece.layout))
        return self.finish(node, joined, operands)

    cdef Strided apply(
        self, str name, const void *loop, object table, Layout *result, const Layout **inputs, tuple operands,
        Strided out,
    ):
        cdef Scratch seen, number
        cdef Strided x
        cdef int k
        _turn = take_turn()
        if out is not None:
            if not any([isinstance(y, Strided) and is_pending(<Strided>y) for y in (out, *operands)]):
                return None
            pack_strides(result)
        cdef list tensors = self.gather(operands, nbytes_of(result))
        if tensors is None:
            return None
        cdef Node node = self.begin(name, _cpu.LOOP, result, nbytes_of(result))
        node.loop, node.table = (<const _cpu.Loop *>loop)[0], table
        node.is_costly = node.loop.cost > CHEAP
        for k in range(len(operands)):
            x = tensors[k]
            if x is None:
                x = make_on_cpu(start_layout(&number, NULL, inputs[k].dtype), 16)
                move_element(x.layout.data, inputs[k].data, itemsize_of(inputs[k].dtype))
            self.read(node, x, copy_layout(&seen, result))
        if out is None:
            return self.finish(node, result, tensors)
        if not is_pending(out):
            tensors[len(operands)] = True  # it runs now in any case
        x = self.finish(node, result, tensors)
        return out if self.write(hold(out), x, True) else None

    cdef Strided fold(self, const void *reduction, object table, Layout *kept, Strided x, Strided centres):
        cdef Scratch seen
        cdef uint64_t reduced = 0
        cdef int axis
        cdef Layout *space = copy_layout(&seen, kept)
        for axis in range(kept.ndim):
            if kept.shape[axis] != x.layout.shape[axis]:
                reduced |= <uint64_t>1 << axis
                space.shape[axis], space.strides[axis] = x.layout.shape[axis], 0
        _turn = take_turn()
        if not reduced or not (is_pending(x) or can_wait(x)):
            return None
        cdef list tensors = self.gather((x, centres), nbytes_of(&x.layout))
        if tensors is None:
            return None
        cdef const _cpu.Reduction *how = <const _cpu.Reduction *>reduction
        name = "mean" if how.fold == _cpu.SUM and how.divisor != 1 else FOLD_NAMES[how.fold]
        cdef Node node = self.begin(name if table is None else table.name, _cpu.FOLD, space, nbytes_of(kept))
        node.reduction, node.reduced, node.table = how[0], reduced, table
        for axis in range(1 + (centres is not None)):
            self.read(node, tensors[axis], space)
        return self.finish(node, kept, tensors)

    cdef bint assign(self, Strided target, Strided source) except -1:
        self.check_cast(source, target.layout.dtype)
        if not (is_pending(target) or is_pending(source)) or not self.takes(&target.layout, (target, source)):
            return False
        _turn = take_turn()
        return self.write(target, source, False)

    cdef bint write(self, Strided target, Strided source, bint is_temporary) except -1:
        """A pending target gets a new node if it is replaced whole. Any other write happens now."""
        cdef Scratch seen
        cdef Layout *spread = copy_layout(&seen, &target.layout)
        cdef Node node
        for x in (target, source):
            check_seal((<Strided>x).storage)
        if is_pending(target) and is_whole(target):
            operands = self.gather((source,), target.storage.nbytes) or [source, False]
            if is_pending(target):
                node = self.begin("assign", _cpu.CAST, &target.layout, target.storage.nbytes)
                node.cost = 0
                self.read(node, operands[0], spread)
                note_write(target.storage)
                replace(<Pending>target.storage, node)
                if not operands.pop() or node.depth >= MAX_DEPTH or not self.is_open:
                    _schedule.store([node], "an operand could not wait")
                return True
        target = hold_bytes(target)
        if not has_distinct_elements(&target.layout):
            return False
        # A source that reads the target has to be stored first, unless it can read itself back from there.
        cdef bint can_follow = is_pending(source) and is_whole(source) and can_wait(target)
        can_follow &= source.layout.dtype == target.layout.dtype
        can_follow &= same_shape(&source.layout, &target.layout)
        cdef Node spared = node_of(source) if is_temporary or can_follow else None
        cdef bint reads_target = release(target, spared, "an input was about to be written")
        broadcast_strides(spread, &source.layout)
        spread.data, spread.dtype = source.layout.data, source.layout.dtype
        cdef Strided values = make(source.storage, spread)
        note_write(target.storage)
        if not _schedule.assign(target, values):
            _schedule.store([node_of(source)] if is_pending(source) else [], "it overlaps its destination")
            if not is_temporary:
                return False
            _schedule.assign(target, values)
        elif reads_target and not is_temporary and spared.owner != NULL:
            node = self.begin("copy", _cpu.CAST, &source.layout, spared.nbytes)
            self.read(node, target, spread)
            restate(spared, node)
        return True

    cdef int drain(self, str reason) except -1:
        cdef list nodes = [node_at(address) for address in self.graph.nodes.values()]
        cdef Node node
        return _schedule.store([node for node in nodes if node.owner != NULL and is_held(node)], reason)

    cdef int close(self) except -1:
        """If that fails, what is left never gets values, since later ones could be wrong."""
        cdef Node node
        store(&self.is_open, False)
        try:
            if self.graph is not None:
                self.drain("the function returned")
        except BaseException:
            for node in [node_at(address) for address in self.graph.nodes.values()]:
                abandon(node)
            raise
        finally:
            PyContextVar_Reset(CURRENT, self.token)
            self.token = None
        return 0
