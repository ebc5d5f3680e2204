"""Turns pending expressions into one pass, on the CPU or a device, or finds what has to be stored first.

It visits the nodes from the newest down, so that it knows every use of one when it decides about it.
"""

cimport cython
from cpython.bytes cimport PyBytes_FromStringAndSize
from cpython.mem cimport PyMem_Calloc, PyMem_Free
from libc.stdint cimport uint64_t

from paddle_cy._array._dtype cimport itemsize_of
from paddle_cy._array._layout cimport lies_under, may_overlap, size_of
from paddle_cy._array._storage cimport CPU, Storage, is_unborn, unborn
from paddle_cy._cpu cimport _backend as _cpu
from paddle_cy._fusion._access cimport (
    begin_access, count_points, covers, find_indices, follow, repeated_axes, split_axis,
)
from paddle_cy._fusion._device cimport run_on_device
from paddle_cy._fusion._graph cimport (
    JOIN, MAX_AXES, Pending, allocate_for, count_readers, fill, is_held, true_layout,
)
from paddle_cy._fusion._lock cimport pause, resume

import os
import time
from heapq import heappop, heappush


cdef extern from "Python.h":
    int PyGC_Disable()
    int PyGC_Enable()


cdef enum:
    STORING_COSTS = 12  # cheap ops that take as long as storing a value and loading it again
    MOST_VIEWS = 16  # of one node; halving a tensor again and again doubles them each time
    CACHED = 1 << 20  # bytes of a result that stays in the cache while it is broadcast
    COMPILED_SHARE = 64  # a device compiles each pass, so it takes this many times fewer uses
    LONG_FOLD = 1 << 16  # elements of a row that is too long to stay in the cache between two visits

cdef set running = set()  # passes and plain copies, on any thread
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=running.clear)


@cython.final
@cython.no_gc
cdef class Goal:
    pass


@cython.final
@cython.no_gc
@cython.internal
@cython.freelist(32)
cdef class Use:
    """A storage as the pass sees it: one step."""

    cdef Access access
    cdef Storage loaded  # None for a pending one
    cdef Visit visit
    cdef list inputs
    cdef int position


@cython.final
@cython.no_gc
@cython.internal
@cython.freelist(32)
cdef class Visit:
    """What a pass does with a node."""

    cdef Node node
    cdef list uses
    cdef int edges  # of its readers, those that are in the pass
    cdef bint is_goal, is_assigned, survives
    cdef Storage memory  # where it is stored, if it is
    cdef bint is_stored


cdef Goal node_goal(Node node):
    cdef Goal goal = Goal.__new__(Goal)
    goal.node = node
    return goal


cdef Goal store_goal(Strided target, Strided source):
    """The two have one shape."""
    cdef Goal goal = Goal.__new__(Goal)
    goal.target_tensor, goal.source_tensor = target, source
    return goal


cdef inline const Layout *layout_of(Goal goal) noexcept:
    return &goal.source_tensor.layout if goal.node is None else &goal.node.layout


cdef void keep_long_axes(int64_t *kept, const int64_t *values, const Layout *layout) noexcept:
    cdef int axis, count = 0
    for axis in range(layout.ndim):
        if layout.shape[axis] != 1:
            kept[count] = values[axis]
            count += 1


cdef Pass start_pass(list goals, bint nests_folds, int most_uses):
    """The goals have one shape, and their folds the same axes."""
    cdef Pass work = Pass.__new__(Pass)
    cdef const Layout *layout = layout_of(goals[0])
    cdef uint64_t reduced = 0
    cdef Goal goal
    cdef int axis
    work.goals, work.nests_folds, work.most_uses = goals, nests_folds, most_uses
    goal = goals[0]
    work.place = goal.target_tensor.storage.place if goal.node is None else goal.node.place
    if work.place is not CPU:
        work.details, work.nests_folds, work.most_uses = {}, False, most_uses // COMPILED_SHARE
    for goal in goals:
        keep_long_axes(goal.source.strides, layout_of(goal).strides, layout)
        if goal.node is None:
            begin_access(&goal.target, goal.target_tensor)
            keep_long_axes(goal.target.strides, goal.target_tensor.layout.strides, layout)
        else:
            reduced |= goal.node.reduced
            work.has_find |= goal.node.reduced and goal.node.reduction.fold == _cpu.FIND
    for axis in range(layout.ndim):
        if layout.shape[axis] != 1:
            work.space.shape[work.space.ndim] = layout.shape[axis]
            work.space.reduced |= (reduced >> axis & 1) << work.space.ndim
            work.space.ndim += 1
    work.has_folds = reduced != 0
    return work


cdef inline int depth_of(Use use) noexcept:
    return -1 if use.visit is None else use.visit.node.depth


cdef inline char *stored_at(Use use) noexcept:
    return use.visit.memory.data + (use.access.data - unborn())


cdef inline Layout seen_from(Space *space, Access *access) noexcept:
    return Layout(access.data, &space.shape[0], &access.strides[0], space.ndim, access.dtype)


@cython.final
@cython.no_gc
cdef class Pass:
    def __dealloc__(self):
        PyMem_Free(self.steps)
        for visit in (self.visits or {}).values():
            (<Visit>visit).uses = None  # which refer back to it

    cdef object use_of(self, const Access *access, bint is_edge):
        cdef char *end = <char *>&access.strides[self.space.ndim]
        key = PyBytes_FromStringAndSize(<char *>access, end - <char *>access)
        cdef Use use = self.uses.get(key)
        cdef Node node
        if use is None:
            use = self.uses[key] = Use.__new__(Use)
            use.access, use.position = access[0], -1
            if not is_unborn(access.data):
                use.loaded = <Storage>access.storage
                self.loads.append(use)
                return use
            node = (<Pending>access.storage).node
            if node is None:
                raise RuntimeError("an operand has no values: the fused call that made it failed")
            use.visit = self.visits.get(node.key)
            if use.visit is None:
                use.visit = self.visits[node.key] = Visit.__new__(Visit)
                use.visit.node, use.visit.uses = node, []
                heappush(self.heap, -node.key)
            use.visit.uses.append(use)
        if use.visit is not None:
            use.visit.edges += is_edge
        return use

    cdef int plan(self) except -1:
        """Finds the uses and the needs. Nothing may change the graph between this and the start of `run`."""
        cdef bint collects = PyGC_Disable()  # a finaliser could
        cdef Goal goal
        cdef Visit visit
        try:
            self.is_redrawn = True
            while self.is_redrawn:
                for visit in (self.visits or {}).values():
                    visit.uses = None
                self.uses, self.visits, self.is_redrawn = {}, {}, False
                self.heap, self.order, self.loads, self.stored, self.needs = [], [], [], [], []
                for goal in self.goals:
                    if goal.node is None:
                        begin_access(&goal.source, goal.source_tensor)
                    else:
                        goal.source.storage, goal.source.data = goal.node.owner, unborn()
                        goal.source.dtype = goal.node.layout.dtype
                    visit = (<Use>self.use_of(&goal.source, False)).visit
                    if visit is not None:
                        visit.is_goal, visit.is_assigned = goal.node is not None, goal.node is None
                while self.heap and not self.is_redrawn:
                    visit = self.visits[-heappop(self.heap)]
                    obstacle = self.take_in(visit)
                    if obstacle is not None:
                        self.needs.append((visit.node, obstacle))
            if not self.needs and self.place is CPU:
                self.list_steps()
        finally:
            if collects:
                PyGC_Enable()
        return 0

    cdef str take_in(self, object given):
        """Makes a node part of the pass, or says why it cannot be."""
        cdef Visit visit = <Visit>given
        cdef Node node = visit.node
        cdef Use use = visit.uses[0], source
        cdef bint is_fold = node.action == _cpu.FOLD
        cdef uint64_t repeated, in_tile = self.space.reduced if self.has_grown or node.has_fold else 0
        cdef int64_t points = 0, size = node.nbytes // itemsize_of(node.layout.dtype)
        if node.action == JOIN:
            return "an op reads the joined pieces"
        if len(self.uses) > self.most_uses and not visit.is_goal:
            return "the chain is too long for one pass"

        # A value that someone may ask for again is stored once computing it has cost more than that would.
        if node.spent or not visit.is_assigned:
            visit.survives |= is_held(node) or visit.edges < count_readers(node)
        visit.is_stored = node.is_wanted or visit.survives and (
            is_fold or node.is_costly or (node.spent and node.spent + node.cost > STORING_COSTS)
        )
        for source in visit.uses:
            repeated = repeated_axes(&source.access, &self.space)
            points += count_points(&self.space, repeated)
            if repeated & ~in_tile and not (node.has_fold and not self.has_folds and self.nests_folds):
                # A device computes a short chain again and again sooner than it starts another kernel.
                pays = node.nbytes <= CACHED or node.is_costly
                if pays if self.place is CPU else node.cost > STORING_COSTS:
                    return "its result is broadcast"
        if len(visit.uses) > (1 if visit.is_stored or is_fold else MOST_VIEWS):
            return "its result is read through several views"
        cdef double extra = points - size
        if extra > 0 and (node.is_costly or extra * node.cost > <double>STORING_COSTS * size):
            return "its result is read through overlapping views"
        if is_fold and not visit.is_goal and (obstacle := self.admit_fold(node, &use.access)) is not None:
            return obstacle
        if visit.is_stored and not visit.is_goal:
            repeated = repeated_axes(&use.access, &self.space)
            if repeated and (repeated != self.space.reduced or not self.nests_folds or not is_fold):
                return "its result is kept, and broadcast"
            if not covers(&use.access, &self.space, repeated, node):
                return "its result is kept, and only a part is read"

        cdef Indices indices
        cdef Access access
        cdef bint is_first = True
        for use in visit.uses:
            if not find_indices(&indices, &use.access, &self.space, node):
                return None if self.split(&indices) else "a view of its result is no view of its inputs"
        for use in visit.uses:
            find_indices(&indices, &use.access, &self.space, node)
            use.inputs = []
            for tensor in node.inputs:
                if not follow(&access, &indices, &self.space, node, <Strided>tensor):
                    return "it reduces other axes than the pass that reads it"
                source = <Use>self.use_of(&access, is_first)
                use.inputs.append(source)
                if source.visit is not None:
                    source.visit.survives |= visit.survives and not visit.is_stored
            is_first = False
        self.order.append(visit)
        return None

    cdef str admit_fold(self, Node node, const Access *access):
        """A fold is part of the pass that reads it if one tile can hold what goes into a result."""
        cdef uint64_t repeated = repeated_axes(access, &self.space)
        cdef int64_t count = size_of(&node.layout) * itemsize_of(node.layout.dtype) // node.nbytes
        cdef int axis, ndim = self.space.ndim
        cdef Goal goal
        if not self.nests_folds or count > LONG_FOLD:
            return "an op reads the result of a long reduction"
        if not repeated and not self.has_folds and ndim + node.layout.ndim <= MAX_AXES:
            # The pass has the shape of the results, so it grows by the reduced axes.
            for axis in range(node.layout.ndim):
                if node.reduced >> axis & 1:
                    for goal in self.goals:
                        goal.source.strides[ndim] = goal.target.strides[ndim] = 0
                    self.space.shape[ndim] = node.layout.shape[axis]
                    self.space.reduced |= <uint64_t>1 << ndim
                    ndim += 1
            self.space.ndim, self.has_folds, self.has_grown, self.is_redrawn = ndim, True, True, True
            return "the pass has grown"
        cdef bint clashes = self.has_folds and repeated != self.space.reduced
        if clashes or count_points(&self.space, ~repeated) != count:
            return "it reduces other axes than the pass that reads it"
        if node.reduction.fold == _cpu.FIND and repeated & (repeated - 1):
            return "it reduces other axes than the pass that reads it"
        self.space.reduced, self.has_folds = repeated, True
        self.has_find |= node.reduction.fold == _cpu.FIND
        return None

    cdef bint split(self, const Indices *indices) noexcept:
        cdef int axis = indices.split_axis, ndim = self.space.ndim
        cdef int64_t source, target, length = indices.split_length
        cdef uint64_t reduced = self.space.reduced
        cdef Goal goal
        if axis < 0 or ndim == MAX_AXES or (self.has_find and reduced >> axis & 1):
            return False
        split_axis(self.space.shape, ndim, axis, self.space.shape[axis] // length, length)
        for goal in self.goals:
            source, target = goal.source.strides[axis], goal.target.strides[axis]
            split_axis(goal.source.strides, ndim, axis, source * length, source)
            split_axis(goal.target.strides, ndim, axis, target * length, target)
        self.space.reduced = reduced >> axis << (axis + 1) | reduced & ((<uint64_t>2 << axis) - 1)
        self.space.ndim, self.is_redrawn = ndim + 1, True
        return True

    cdef Step *add_step(self, int action, int dtype) noexcept:
        cdef Step *step = &self.steps[self.count]
        step.action, step.dtype = action, dtype
        self.count += 1
        return step

    cdef int note(self, object detail) except -1:
        if self.details is not None:
            self.details[self.count - 1] = detail
        return 0

    cdef int position_of(self, object given) except -1:
        """Lists the steps of a use. The deepest input comes first, which keeps few values alive."""
        cdef list waiting = [given]
        cdef Use use, source, deepest
        while waiting:
            use, deepest = waiting[len(waiting) - 1], None
            for source in use.inputs if use.position < 0 and use.visit is not None else ():
                if source.position < 0 and (deepest is None or depth_of(source) > depth_of(deepest)):
                    deepest = source
            if deepest is not None:
                waiting.append(deepest)
            elif waiting.pop() is not None and use.position < 0:
                self.add_steps(use)
        return (<Use>given).position

    cdef int add_steps(self, object given) except -1:
        cdef Use use = <Use>given
        cdef Node node = None if use.visit is None else use.visit.node
        cdef Step *step
        cdef int k
        use.position = self.count
        if node is None:
            step = self.add_step(_cpu.LOAD, use.access.dtype)
            step.data, step.strides = use.access.data, use.access.strides
            self.note(use.loaded)
            points = count_points(&self.space, repeated_axes(&use.access, &self.space))
            self.nbytes_read += points * itemsize_of(step.dtype)
            return 0
        step = self.add_step(node.action, node.layout.dtype)
        step.loop, step.reduction = &node.loop if node.action == _cpu.LOOP else NULL, &node.reduction
        for k in range(len(use.inputs)):
            step.inputs[k] = (<Use>use.inputs[k]).position
        if use.visit.is_stored:
            use.visit.memory = allocate_for(node)
            self.stored.append(use.visit)
            self.nbytes_written += node.nbytes
            if node.action == _cpu.FOLD:
                step.data, step.strides = stored_at(use), use.access.strides
        if self.details is not None:
            self.note((node.table, use.visit.memory))
        if use.access.dtype != node.layout.dtype:
            self.add_step(_cpu.RETYPE, use.access.dtype).inputs[0] = use.position
            use.position += 1
        return 0

    cdef int list_steps(self) except -1:
        cdef Visit visit
        cdef Use use
        cdef Goal goal
        cdef Step *step
        self.steps = <Step *>PyMem_Calloc(3 * len(self.uses) + len(self.goals), sizeof(Step))
        if self.steps == NULL:
            raise MemoryError()
        sources = [self.position_of(self.use_of(&goal.source, False)) for goal in self.goals]
        for visit in self.stored:
            if visit.node.action != _cpu.FOLD:
                use, step = visit.uses[0], self.add_step(_cpu.STORE, visit.node.layout.dtype)
                step.inputs[0] = use.position - (use.access.dtype != step.dtype)
                step.data, step.strides = stored_at(use), use.access.strides
                self.note(visit.memory)
        for goal, source in zip(self.goals, sources):
            if goal.node is None:
                step = self.add_step(_cpu.STORE, goal.target.dtype)
                step.inputs[0], step.data, step.strides = source, goal.target.data, goal.target.strides
                self.note(goal.target_tensor.storage)
                self.nbytes_written += size_of(layout_of(goal)) * itemsize_of(step.dtype)
        return 0

    cdef bint spoils(self, Goal goal) except -1:
        """Whether storing at the goal's target would overwrite elements that other tiles load."""
        cdef Layout load, target = seen_from(&self.space, &goal.target)
        for use in self.loads:
            load = seen_from(&self.space, &(<Use>use).access)
            if may_overlap(&load, &target) and not lies_under(&load, &target):
                return True
        return False

    cdef bint run(self) except -1:
        """False, with nothing written, if it is too large for the driver."""
        cdef Space *space = &self.space
        cdef _cpu.Pass work = _cpu.Pass(space.ndim, self.count, &space.shape[0], self.steps, space.reduced)
        cdef Visit visit
        running.add(self)
        cdef int depth = pause() if self.place is CPU else 0
        try:
            if self.place is not CPU:
                self.list_steps()  # only now, since it allocates
                work.count, work.steps = self.count, self.steps
                if not run_on_device(self.place, &work, self.details):
                    return False
            elif _cpu.run_pass(&work, min(count_points(space, 0), 1 << 30) * self.count) == _cpu.TOO_LARGE:
                return False
        finally:
            resume(depth)
            running.discard(self)
        for visit in self.order:
            if visit.survives or visit.is_assigned:
                visit.node.spent = min(visit.node.spent + visit.node.cost, STORING_COSTS)
        for visit in self.stored:
            fill(visit.node, visit.memory)
        return True

    cdef list op_names(self):
        return [(<Visit>visit).node.name for visit in reversed(self.order)]


@cython.final
@cython.internal
cdef class PlainCopy:
    cdef Strided source


cdef int run_plain_copy(const Layout *target, Strided source) except -1:
    cdef Layout read = true_layout(source)
    cdef PlainCopy work = PlainCopy.__new__(PlainCopy)
    work.source = source
    running.add(work)
    cdef int depth = pause()
    _cpu.run_copy(target, &read)
    resume(depth)
    running.discard(work)
    return 0


cdef bint loads_from(object work, Storage storage, const Layout *written) except -1:
    cdef Layout load
    cdef Use use
    if isinstance(work, PlainCopy):
        load = true_layout((<PlainCopy>work).source)
        return (<PlainCopy>work).source.storage is storage if written == NULL else may_overlap(&load, written)
    for use in (<Pass>work).loads:
        load = seen_from(&(<Pass>work).space, &use.access)
        if use.loaded is storage if written == NULL else may_overlap(&load, written):
            return True
    return False


cdef int wait_for_passes(Storage storage, const Layout *written) except -1:
    """Another thread may be computing, from this memory, a value whose line has long gone by.

    Null stands for all of the storage.
    """
    for work in tuple(running) if running else ():
        while work in running and loads_from(work, storage, written):
            depth = pause()
            try:
                time.sleep(1e-4)
            finally:
                resume(depth)
    return 0
