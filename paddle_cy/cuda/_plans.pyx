"""Binds launches once for each signature, and replays them with no Python code on the way.

A `bound` function never sees memory. It is run once on placeholders, whose addresses say which operand they
stand for, and what it asks for becomes a plan. Every call, the first included, then runs that plan.
"""

cimport cython
from cpython.bytes cimport PyBytes_AS_STRING, PyBytes_FromStringAndSize
from libc.stdint cimport int64_t, uint64_t, uintptr_t
from libc.string cimport memcpy

from paddle_cy._array._backend cimport backend_for
from paddle_cy._array._dtype cimport code_of
from paddle_cy._array._layout cimport Layout, Scratch, pack_strides, read_shape, start_layout
from paddle_cy._array._storage cimport Storage, borrow
from paddle_cy._array._strided cimport Strided, hold_bytes, make

from array import array

from paddle_cy._array._movement import common_place
from paddle_cy.cuda._memory import check_process

cdef enum:
    THREADS = 256  # in every block
    MOST_WORDS = 512  # of a kernel's arguments
    MOST_SLOTS = 256  # operands and temporaries of one plan
    MOST_PLANS = 4096
    ALIGNMENT = 16  # the widest access; an address matters to a plan only modulo this

cdef enum:
    LAUNCH, COPY, ZERO

ctypedef int (*Push)(void *context) noexcept
ctypedef int (*Pop)(void **context) noexcept
ctypedef int (*Launch)(
    void *function, unsigned gx, unsigned gy, unsigned gz, unsigned bx, unsigned by, unsigned bz,
    unsigned shared, void *stream, void **arguments, void **extra,
) noexcept
ctypedef int (*Copy)(uint64_t target, uint64_t source, size_t nbytes, void *stream) noexcept
ctypedef int (*Zero)(uint64_t target, unsigned char value, size_t nbytes, void *stream) noexcept

# By the kind of command, and then the two ends of a visit to the context.
cdef tuple DRIVER_NAMES = (
    "cuLaunchKernel", "cuMemcpyDtoDAsync_v2", "cuMemsetD8Async", "cuCtxPushCurrent_v2", "cuCtxPopCurrent_v2",
)
cdef dict plans = {}


cdef inline uint64_t placeholder(uint64_t slot) noexcept:
    """The middle of a range of 2⁴⁸ addresses that no memory has."""
    return <uint64_t>1 << 60 | slot << 48 | <uint64_t>1 << 47


cdef inline uint64_t slot_of(uint64_t address) noexcept:
    return address >> 48 & 0xfff


cdef inline uint64_t resolve(uint64_t address, const uint64_t *bases) noexcept:
    return bases[slot_of(address)] + (address - placeholder(slot_of(address))) if address else 0


@cython.final
@cython.internal
cdef class Command:
    cdef int kind, variables  # the first words are placeholders, or null
    cdef uintptr_t function
    cdef unsigned blocks
    cdef bytes words


@cython.final
cdef class Queue:
    """A device's stream, reached by the driver's own functions: PyCUDA's way costs more than a launch.

    `find(name)` gives a function's address, and `fail(name, status)` raises.
    """

    cdef void *context
    cdef void *functions[5]
    cdef object allocate, collector, holds, fail

    def __cinit__(self, uintptr_t context, cache, collector, find, fail):
        self.context, self.allocate, self.fail = <void *>context, cache.allocate, fail
        self.collector, self.holds = collector, collector._holds
        for position, name in enumerate(DRIVER_NAMES):
            self.functions[<int>position] = <void *><uintptr_t>find(name)

    cdef int issue(self, Command command, const uint64_t *bases) noexcept:
        cdef uint64_t words[<int>MOST_WORDS]
        cdef size_t nbytes = len(command.words)
        cdef int k
        memcpy(words, PyBytes_AS_STRING(command.words), nbytes)
        for k in range(command.variables):
            words[k] = resolve(words[k], bases)
        if command.kind == COPY:
            return (<Copy>self.functions[<int>COPY])(words[0], words[1], words[2], NULL)
        if command.kind == ZERO:
            return (<Zero>self.functions[<int>ZERO])(words[0], 0, words[1], NULL)
        cdef void *extra[5]  # CU_LAUNCH_PARAM_BUFFER_POINTER, _BUFFER_SIZE and _END
        extra[0], extra[1], extra[2], extra[3], extra[4] = <void *>1, &words[0], <void *>2, &nbytes, NULL
        return (<Launch>self.functions[<int>LAUNCH])(
            <void *>command.function, command.blocks, 1, 1, THREADS, 1, 1, 0, NULL, NULL, extra
        )

    cdef int submit(self, list commands, const uint64_t *bases) except -1:
        """No Python code runs while the context is pushed."""
        cdef Command command = None
        cdef void *popped
        cdef int status = (<Push>self.functions[3])(self.context)
        if status:
            self.fail(DRIVER_NAMES[3], status)
        for command in commands:
            status = self.issue(command, bases)
            if status:
                break
        (<Pop>self.functions[4])(&popped)
        if status:
            self.fail(DRIVER_NAMES[command.kind], status)
        return 0


@cython.final
cdef class Plan:
    """What to allocate and to queue for one signature."""

    cdef readonly object device
    cdef Queue queue
    cdef int operands
    cdef list sizes, commands  # the bytes of each temporary, whose slots follow the operands'
    cdef Strided result  # None, or its layout

    cdef Strided stand_for(self, Layout *layout, int slot):
        cdef Slot storage = Slot.__new__(Slot)
        if slot >= MOST_SLOTS:
            raise ValueError(f"a launch has at most {<int>MOST_SLOTS} operands")
        storage.plan, storage.place = self, self.device.place
        layout.data = <char *><uintptr_t>(placeholder(slot) + <uintptr_t>layout.data % ALIGNMENT)
        return make(storage, layout)

    def temporary(self, shape, dtype):
        """A C-ordered tensor that each run allocates. One of them can be the result."""
        cdef Scratch scratch
        read_shape(shape, start_layout(&scratch, NULL, code_of(dtype)))
        self.sizes.append(pack_strides(&scratch.layout))
        return self.stand_for(&scratch.layout, self.operands + len(self.sizes) - 1)

    cdef Command add(self, int kind, variables, words):
        cdef Command command = Command.__new__(Command)
        command.kind, command.variables = kind, len(variables)
        command.words = array("q", [*variables, *words]).tobytes()
        if len(command.words) > 8 * MOST_WORDS:
            raise ValueError(f"a kernel's arguments cannot take {len(command.words)} bytes")
        self.commands.append(command)
        return command

    def launch(self, uintptr_t function, unsigned blocks, variables, words):
        """The kernel's arguments are the placeholders in `variables`, resolved, and then `words`."""
        cdef Command command = self.add(LAUNCH, variables, words)
        command.function, command.blocks = function, blocks

    def copy(self, target, source, nbytes):
        self.add(COPY, (target, source), (nbytes,))

    def zero(self, target, nbytes):
        self.add(ZERO, (target,), (nbytes,))

    cdef Strided run(self, uint64_t *bases, list borrowed):
        cdef Storage storage
        cdef list temporaries = []
        check_process()
        if self.queue.holds:
            self.queue.collector.collect()
        for nbytes in self.sizes:
            storage = self.queue.allocate(nbytes)
            bases[self.operands + len(temporaries)] = <uintptr_t>storage.data
            temporaries.append(storage)
        self.queue.submit(self.commands, bases)
        if borrowed is not None:  # another library may reuse its memory on another stream once we let go
            self.queue.collector.hold(*borrowed)
        if self.result is None:
            return None
        cdef Layout layout = self.result.layout
        storage = temporaries[slot_of(<uintptr_t>layout.data) - self.operands]
        layout.data = <char *><uintptr_t>resolve(<uintptr_t>layout.data, bases)
        return make(storage, &layout)


@cython.final
@cython.internal
@cython.no_gc
cdef class Slot(Storage):
    cdef Plan plan


def plan_of(Strided tensor not None):
    """The plan that is being made of the function which has this placeholder."""
    return (<Slot?>tensor.storage).plan


cdef Plan record(object function, list operands):
    cdef Plan plan = Plan.__new__(Plan)
    cdef Layout layout
    cdef list given = operands[:]
    plan.device = backend_for(common_place(tuple(operands))).device
    plan.queue, plan.operands, plan.sizes, plan.commands = plan.device.queue, len(operands), [], []
    for slot, each in enumerate(operands):
        if isinstance(each, Strided):
            layout = (<Strided>each).layout
            given[slot] = plan.stand_for(&layout, slot)
        elif type(each) is bytes:
            given[slot] = placeholder(slot)
    cdef Strided result = function(*given)
    if result is not None:
        plan.result = make(borrow(None, plan.device.place, True), &result.layout)
    return plan


cdef bytes signature_of(list operands, Py_ssize_t length):
    cdef bytes signature = PyBytes_FromStringAndSize(NULL, 8 * length)
    cdef int64_t *word = <int64_t *>PyBytes_AS_STRING(signature)
    cdef const Layout *layout
    for each in operands:
        if not isinstance(each, Strided):
            word[0] = type(each) is bytes
            word += 1
            continue
        layout = &(<Strided>each).layout
        word[0] = <uintptr_t><void *>(<Strided>each).storage.place
        word[1] = layout.ndim << 16 | layout.dtype << 8 | <uintptr_t>layout.data % ALIGNMENT
        memcpy(word + 2, layout.shape, 8 * layout.ndim)
        memcpy(word + 2 + layout.ndim, layout.strides, 8 * layout.ndim)
        word += 2 + 2 * layout.ndim
    return signature


@cython.final
cdef class bound:
    """Decorator for a function that launches kernels on tensors of one device, and gives None or a temporary.

    It may depend on their layouts and alignment, and on its other operands, which are hashed. It cannot tell
    whether they overlap. An operand of eight `bytes` is a number, for which it gets a placeholder.
    """

    cdef object function

    def __cinit__(self, function):
        self.function = function

    def __call__(self, *given):
        cdef uint64_t bases[<int>MOST_SLOTS]
        cdef list operands = list(given), key = [self], borrowed = None
        cdef Py_ssize_t slot, length = len(given)
        cdef Strided tensor
        if length > MOST_SLOTS:
            raise ValueError(f"a launch has at most {<int>MOST_SLOTS} operands")
        for slot in range(len(given)):
            each = given[slot]
            if isinstance(each, Strided):
                if type((<Strided>each).storage) is Slot:  # it is a part of another plan
                    return self.function(*given)
                operands[slot] = tensor = hold_bytes(<Strided>each)
                bases[slot] = <uintptr_t>tensor.layout.data // ALIGNMENT * ALIGNMENT
                length += 1 + 2 * tensor.layout.ndim
                if tensor.storage.owner is not None:
                    borrowed = [*(borrowed or ()), tensor.storage]
            elif type(each) is bytes and len(<bytes>each) == 8:
                memcpy(&bases[slot], PyBytes_AS_STRING(each), 8)
            else:
                key.append(each)
        key.append(signature_of(operands, length))
        cdef tuple signature = tuple(key)
        cdef Plan plan = plans.get(signature)
        if plan is None:
            if len(plans) >= MOST_PLANS:
                plans.clear()
            plan = plans[signature] = record(self.function, operands)
        return plan.run(bases, borrowed)


def forget_plans():
    plans.clear()
