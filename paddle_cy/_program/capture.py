"""Program tracing: eager ops run as usual, and are written into a block as well."""

from __future__ import annotations

import threading
import weakref
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from paddle_cy._program.persistence import is_persistent
from paddle_cy._program.program import Block, Program, Variable, describe
from paddle_cy._program.recorder import Recorder
from paddle_cy._registry import OPS, Op, observers
from paddle_cy._tensor import Tensor
from paddle_cy.tracer.cells import ByIdentity, Cell
from paddle_cy.tracer.history import own_state
from paddle_cy.tracer.tape import needs_gradient, root_of
from paddle_cy.tracer.tracer import Tracer


class Recording(Recorder):
    """The eager ops that a tracer has written down while its program tracing was on.

    A tensor that no recorded op made is live: a run reads it afresh, unless it is fed under its `name`.
    """

    def __init__(self, block: Block | None = None) -> None:
        self._root_block = block
        self.reset()

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Only an empty one can be pickled. Earlier versions had other fields."""
        Recording.__init__(self, state["_root_block"])

    @staticmethod
    def checked(block: object, what: str) -> Block:
        if not isinstance(block, Block):
            raise TypeError(f"{what} must be a program's Block, got {type(block).__name__}")
        return block

    def reset(self) -> None:
        """Forgets which tensor is which variable, and starts a new program unless there is a root block."""
        super().__init__(self._root_block or Program().global_block())

    @property
    def program(self) -> Program:
        return self.block.program

    def variable_of(self, tensor: Tensor) -> Variable:
        """The variable that holds the tensor's present value."""
        return self.block.var(self.read(tensor) or self.constant(tensor))

    def source(self, tensor: Tensor) -> Any:
        name = self.block._lift(tensor, True)._name
        return self.block._updates.get(name, name)

    def note(self, tensor: Tensor, value: Any, written: bool) -> None:
        """The tensor takes its variable's name, by which it can be fetched."""
        super().note(tensor, value, written)
        if not self.live_name(tensor):
            own_state(tensor).name = value

    def prepare(self, op: Op, inputs: tuple[Any, ...], attrs: dict[str, Any]) -> Any:
        # `ones` and its kin fill a new tensor by a write, which is no part of the computation.
        fills = op.writes and not any(map(self.cells.get, inputs))
        return None if fills else super().prepare(op, inputs, attrs)

    def see_flag(self, tensor: Tensor, stops: bool) -> None:
        """Whether a parameter is frozen is for each run to see, unless the traced code freezes it."""
        name, wanted = self.live_name(tensor), needs_gradient(tensor)
        if stops and (wanted or self.cells.get(tensor)):
            super().see_flag(tensor, stops)
        elif not (stops or wanted) and name in self.block._live:  # its elements now, as the leaf that it was
            self.cell_of(tensor).change(*self.emit(OPS["detach"], [self.read(tensor), name], {}, 1))

    def see_hook(self, tensor: Tensor) -> None:
        self.check_opaque("a gradient hook or retain_grads()", [tensor], True)

    def check_opaque(self, what: str, tensors: Sequence[Tensor], floating: bool | None) -> None:
        if any(map(self.follows, tensors)):
            raise NotImplementedError(f"{what} is not made of ops, so a program cannot capture it")

    def check_backward(self, accumulates: bool) -> bool:
        return False


class SealedRecording(Recording):
    """The recording of one call, in which only inputs, parameters, buffers and random values can vary.

    Everything else is a constant. What can vary cannot be read into Python, where it would become one.
    """

    stops_under_no_grad, prepare = True, Recorder.prepare

    def __init__(self, state: Sequence[Tensor]) -> None:
        super().__init__()
        self._state = {id(tensor): tensor for tensor in state}
        self._seals: set[Any] = set()  # storages
        self.written: list[weakref.ref[Tensor]] = []  # the constants that have been written to
        self._read, self._thread = ByIdentity(), threading.get_ident()
        for tensor in state:
            self._seal(tensor, public=True)

    def add_input(self, tensor: Tensor, name: str) -> str:
        name = self.block._declare(tensor, name)._name
        self.block._feeds.add(name)
        self.block._lifted.set(tensor, (name, "live"))
        self.cells.set(tensor, Cell(tensor, name))
        self._seal(tensor)
        return name

    def _seal(self, tensor: Tensor, public: bool = False) -> None:
        """Every access to a storage's bytes first calls its `seal`. Other threads may use a public one."""
        storage = tensor._storage
        if storage not in self._seals or storage.seal is None:
            self._seals.add(storage)
            while not storage.replace_seal(top := storage.seal, partial(self._check_access, public, top)):
                pass

    def _check_access(self, public: bool, earlier: Callable[[], None] | None) -> None:
        if not public and threading.get_ident() != self._thread:
            raise RuntimeError(
                "cannot use a traced value in another thread, whose ops the trace does not see"
            )
        if self in observers.get():
            raise RuntimeError(
                "cannot read a traced value into Python, because the program would keep it as a constant; "
                "stay with tensor ops, and use `where` in the place of an `if`"
            )
        if earlier is not None:
            earlier()

    def unseal(self) -> None:
        """Traces on several threads end in any order, so each lifts the seals of all that have ended."""
        storages, self._seals = self._seals, set()
        for storage in storages:
            while isinstance(top := storage.seal, partial) and not top.func.__self__._seals:  # type: ignore[attr-defined]
                storage.replace_seal(top, top.args[1])
        self.cells.clear()

    def source(self, tensor: Tensor) -> Any:
        if is_persistent(tensor) or id(root_of(tensor)) in self._state:
            self._seal(tensor, public=True)
            return super().source(tensor)
        if tensor._storage in self._seals:
            raise NotImplementedError(
                f"a {describe(tensor)} tensor shares memory with a traced one, but no traced op made it; "
                "cut views and detach() inside the traced code"
            )
        return None

    def check_write(self, origin: Tensor, base: Cell) -> None:
        if base.value is None or base.value in self.block._constants:
            if origin._storage.borrowed or origin._storage.exports:
                raise NotImplementedError(
                    f"cannot capture a write to a {describe(origin)} tensor, whose memory is from outside "
                    "the trace; use a copy() of it, or register it as a buffer"
                )
            self.written.append(weakref.ref(origin))

    def note(self, tensor: Tensor, value: Any, written: bool) -> None:
        Recorder.note(self, tensor, value, written)
        if value is not None:
            self._seal(tensor)

    def see(self, op: Op, inputs: tuple[Any, ...], attrs: dict[str, Any], result: Any, prepared: Any) -> None:
        """A constant that is read and then written, such as a counter, would differ in the next call."""
        super().see(op, inputs, attrs, result, prepared)
        roots = [root_of(x) for x in inputs if isinstance(x, Tensor)]
        if op.writes and self._read.get(roots[0]) and not self.follows(inputs[0]):
            self.written.append(weakref.ref(roots[0]))
        for root in roots[op.writes or (op.views and bool(roots) and result._storage is roots[0]._storage) :]:
            self._read.set(root, True)

    def check_backward(self, accumulates: bool) -> bool:
        raise NotImplementedError("a program cannot capture a backward pass; use prim.grad on the program")


Tracer._recorder = Recording
