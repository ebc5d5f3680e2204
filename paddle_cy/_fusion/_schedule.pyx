"""Runs the passes that some values need, in an order that works, with no recursion.

Two threads may compute the same node. Each has memory of its own for it, so neither waits.
"""

cimport cython

from paddle_cy._array._backend cimport backend_for
from paddle_cy._array._layout cimport Layout, Scratch, copy_layout, is_contiguous, nbytes_of, shape_of
from paddle_cy._array._storage cimport CPU, Storage
from paddle_cy._array._strided cimport is_pending, make
from paddle_cy._cpu._backend cimport CAST
from paddle_cy._fusion._graph cimport JOIN, Node, allocate_for, fill
from paddle_cy._fusion._pass cimport Goal, Pass, node_goal, run_plain_copy, start_pass, store_goal

from paddle_cy._fusion._log import report

cdef enum:
    MOST_GOALS = 8  # of one pass; the processor follows only so many streams
    MOST_USES = 4096  # which bounds the memory for planning one

logs = False


@cython.internal
cdef class Task:
    cdef str reason

    cdef list attempt(self):
        """Does the work, or returns the tasks that have to come first, the last one soonest."""


@cython.final
@cython.internal
cdef class Compute(Task):
    cdef list goals
    cdef bint is_apart  # nested folds have not fitted
    cdef int halvings
    cdef Goal checked  # whose target may overlap what the pass loads
    cdef bint overlaps

    cdef list attempt(self):
        cdef Goal goal
        cdef Pass work
        while True:
            goals = [goal for goal in self.goals if goal.node is None or goal.node.owner != NULL]
            if not goals or (len(goals) == 1 and self.copy(goals[0])):
                return None
            work = start_pass(goals, not self.is_apart, <int>MOST_USES >> self.halvings)
            work.plan()
            if work.needs:
                return tasks_for(work.needs)
            self.overlaps = self.checked is not None and work.spoils(self.checked)
            if self.overlaps:
                return None
            if work.run():
                if logs:
                    report(work.op_names(), work.nbytes_read, work.nbytes_written, self.reason)
                return None
            self.halvings += self.is_apart
            self.is_apart = True
            if self.halvings > 12:
                raise MemoryError("a fused pass has no room for its tiles")

    cdef bint copy(self, Goal goal) except -1:
        """A plain copy is the planner's work, which has tiles of its own."""
        cdef Node node = goal.node
        cdef Scratch scratch
        if node is None or node.action != CAST or is_pending(node.inputs[0]):
            return False
        cdef Strided source = node.inputs[0]
        cdef Storage memory = allocate_for(node)
        copy_layout(&scratch, &node.layout).data = memory.data
        if memory.on_host:
            run_plain_copy(&scratch.layout, source)
        else:  # whoever writes to the source stores the node first, and then this copy goes unused
            backend_for(node.place).copy(make(memory, &scratch.layout), source)
        if logs:
            report([node.name], nbytes_of(&source.layout), node.nbytes, self.reason)
        fill(node, memory)
        return True


cdef Compute compute(list goals, str reason):
    cdef Compute task = Compute.__new__(Compute)
    task.goals, task.reason = goals, reason
    return task


cdef list group(dict alike, str reason):
    return [
        compute(goals[start:start + <int>MOST_GOALS], reason)
        for goals in alike.values() for start in range(0, len(goals), MOST_GOALS)
    ]


@cython.final
@cython.internal
cdef class Join(Task):
    """Each piece is computed into its place. Those of one shape share a pass."""

    cdef Node node
    cdef Storage memory

    cdef list attempt(self):
        cdef Node node = self.node
        cdef Scratch scratch
        cdef Strided piece
        cdef dict alike = {}
        if node.owner == NULL or self.memory is not None:
            fill(node, self.memory)
            return None
        cdef list pieces = node.inputs
        self.memory = allocate_for(node)
        cdef Layout *place = copy_layout(&scratch, &node.layout)
        place.data = self.memory.data
        for piece in pieces:
            place.shape[node.axis] = piece.layout.shape[node.axis]
            goal = store_goal(make(self.memory, place), piece)
            alike.setdefault(place.shape[node.axis], []).append(goal)
            place.data += place.shape[node.axis] * place.strides[node.axis]
        return group(alike, self.reason)


cdef list tasks_for(list needs):
    """The newest node comes first, so that a pass can store the older ones that it meets on its way."""
    cdef Node node
    cdef Join join
    cdef Compute task
    cdef list tasks = []
    cdef dict open_tasks = {}
    cdef dict by_key = {(<Node>need[0]).key: need for need in needs}
    for key in sorted(by_key, reverse=True):
        node, reason = by_key[key]
        node.is_wanted = True
        if node.action == JOIN:
            join = Join.__new__(Join)
            join.node, join.reason = node, reason
            tasks.append(join)
            continue
        # Results share a pass if they have one shape and one order, and reduce the same axes. A device
        # takes one fold at a time.
        order = node.reduced or is_contiguous(&node.layout, False) or node.key
        if node.reduced and node.place is not CPU:
            order = -node.key
        kind = shape_of(&node.layout), node.reduced, order, node.place
        task = open_tasks.get(kind)
        if task is None or len(task.goals) == MOST_GOALS or (node.action == CAST and not node.depth):
            tasks.append(task := compute([], reason))
            open_tasks[kind] = None if node.action == CAST and not node.depth else task
        task.goals.append(node_goal(node))
    return tasks[::-1]


cdef int work_off(list tasks) except -1:
    while tasks:
        earlier = (<Task>tasks[len(tasks) - 1]).attempt()
        if earlier:
            tasks.extend(earlier)
        else:
            tasks.pop()
    return 0


cdef int store(list nodes, str reason) except -1:
    """Gives the nodes' storages their bytes."""
    if len(nodes) == 1 and (<Node>nodes[0]).action != JOIN:
        (<Node>nodes[0]).is_wanted = True
        return work_off([compute([node_goal(nodes[0])], reason)])
    return work_off(tasks_for([(node, reason) for node in nodes])) if nodes else 0


cdef bint assign(Strided target, Strided source) except -1:
    """Computes a source of the target's shape into it. False, with nothing written, if it would overlap."""
    cdef Compute task = compute([store_goal(target, source)], "it was assigned")
    task.checked = task.goals[0]
    work_off([task])
    return not task.overlaps
