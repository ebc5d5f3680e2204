"""Program tracing: eager ops run as usual, and are written into a block as well."""

from __future__ import annotations

import threading
import weakref
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from paddle_cy._program.persistence import is_persistent
from paddle_cy._program.program import Block, Program, ProgramCell, Variable, describe
from paddle_cy._program.staging import with_masks_resolved
from paddle_cy._registry import OPS, Op
from paddle_cy._tensor import Tensor
from paddle_cy.tracer import history, steps
from paddle_cy.tracer.cells import ByIdentity, Cell, Cut, is_view, without_layout
from paddle_cy.tracer.history import root_of
from paddle_cy.tracer.lists import listed
from paddle_cy.tracer.observers import Observer, observers
from paddle_cy.tracer.tape import grad_enabled
from paddle_cy.tracer.tracer import Tracer


class Recording:
    """The eager ops that a tracer has written down while its program tracing was on.

    A tensor that no recorded op made is live: a run reads it afresh, unless it is fed under its `name`.
    """

    def __init__(self, block: Block | None = None) -> None:
        self._root_block = block
        self.reset()

    @staticmethod
    def checked(block: object, what: str) -> Block:
        if not isinstance(block, Block):
            raise TypeError(f"{what} must be a program's Block, got {type(block).__name__}")
        return block

    def capture(self) -> Capture:
        return Capture(self)

    def reset(self) -> None:
        """Forgets which tensor is which variable, and starts a new program unless there is a root block."""
        self._block = Program().global_block() if self._root_block is None else self._root_block
        self._cells = ByIdentity()
        # For the id of a storage that the program did not make: the storage, and each base cell's variable.
        self._sources: dict[int, tuple[Any, dict[Cell, str]]] = {}

    @property
    def program(self) -> Program:
        return self._block.program

    def variable_of(self, tensor: Tensor) -> Variable:
        """The variable that holds the tensor's present value."""
        cell = self._cell_of(tensor)
        value: Variable | None = None if cell.base.value is None else cell.read()
        return self._block._lift(tensor, False) if value is None else value

    def _is_live(self, tensor: Tensor) -> bool:
        return True

    def _follows(self, tensor: Tensor) -> bool:
        """Whether the tensor may have other values in another run."""
        cell = self._cells.get(tensor)
        return self._is_live(tensor) if cell is None else cell.base.value is not None

    def _add_source(self, tensor: Tensor, variable: Variable) -> Cell:
        storage, cell = tensor._storage, ProgramCell(tensor, variable)
        _, bases = self._sources.setdefault(id(storage), (storage, {}))
        if any(base.stamp for base in bases):
            raise NotImplementedError(_SHARED_MEMORY.format(describe(tensor)))
        bases[cell] = variable._name
        self._cells.set(tensor, cell)
        return cell

    def _cell_of(self, tensor: Tensor) -> Cell:
        """A cell has no value while its tensor is a constant."""
        cell: Cell | None = self._cells.get(tensor)
        if cell is not None:
            return cell
        if self._is_live(tensor):
            return self._add_source(tensor, self._block._lift(tensor, True))
        cell = ProgramCell(tensor)
        self._cells.set(tensor, cell)
        return cell

    def _adopt(self, tensor: Tensor, writes: bool) -> None:
        """Comes before a write to the tensor or a view of it."""

    def _made(self, tensor: Tensor, variable: Variable) -> None:
        """The tensor takes its variable's name, by which it can be fetched."""
        history.own_state(tensor).name = variable._name

    def _operand(self, operand: Any, stopped: bool) -> Any:
        if not isinstance(operand, Tensor):
            return operand
        variable = self.variable_of(operand)
        return self._block._append(OPS["detach"], (variable,), {}) if stopped else variable

    def _stops(self, op: Op, operand: Any) -> bool:
        """Whether the program has to say that no gradient reaches this operand."""
        return False

    def _skips(self, op: Op, tensors: list[Tensor]) -> bool:
        """`ones` and its kin fill a new tensor by a write, which is no part of the computation."""
        return op.writes and not any(map(self._cells.get, tensors))

    def _record(self, op: Op, inputs: tuple[Any, ...], attrs: dict[str, Any]) -> Any:
        tensors = [each for each in inputs if isinstance(each, Tensor)]
        if Variable in map(type, inputs):
            return steps.interpret(op, inputs, attrs)
        if self._skips(op, tensors):
            result = steps.interpret(op, inputs, attrs)
            if is_view(op, inputs, result):
                indices = [self._operand(each, False) for each in inputs[1:]]
                view = Cut(self._cell_of(inputs[0]), op, indices, without_layout(attrs))
                self._cells.set(result, ProgramCell(result, None, view))
            return result
        given, plain = with_masks_resolved(op, inputs, without_layout(attrs), lambda x: not self._follows(x))
        if op.writes:
            return self._write(op, inputs, attrs, given, plain["key"])
        op.infer(*given, **plain)  # refuses a shape that depends on the data
        operands = [self._operand(each, self._stops(op, each)) for each in given]
        result = steps.interpret(op, inputs, attrs)
        made = self._block._append(op, operands, plain)
        cut = None
        if is_view(op, inputs, result):
            self._adopt(inputs[0], False)
            cut = Cut(self._cell_of(inputs[0]), op, operands[1:], plain)
        for tensor, variable in zip(listed(result), listed(made), strict=True):
            self._cells.set(tensor, ProgramCell(tensor, variable, cut))
            self._made(tensor, variable)
        return result

    def _write(
        self, op: Op, inputs: tuple[Any, ...], attrs: dict[str, Any], given: tuple[Any, ...], key: Any
    ) -> Any:
        target = inputs[0]
        cell = self._cell_of(target)
        cell.check_writable()
        _, bases = self._sources.get(id(target._storage), (None, {}))
        if len(bases) > 1:
            raise NotImplementedError(_SHARED_MEMORY.format(describe(target)))
        value, *indices = (self._operand(each, self._stops(op, each)) for each in given[1:])
        self._adopt(target, True)
        result = steps.interpret(op, inputs, attrs)
        cell.write(value, indices, key)
        if cell.base in bases:
            self._block._updates[bases[cell.base]] = cell.base.value._name
        else:
            self._made(target, cell.value)
        return result


_SHARED_MEMORY = (
    "cannot capture a write to memory that a {} tensor shares with another one from outside the trace; "
    "cut views inside the traced code"
)


class _OffOutside:
    """The gradient mode of a trace that began under `no_grad`: off, but not by the traced code's choice.

    A `no_grad` inside the trace replaces it, and only that one belongs in the program.
    """

    def __bool__(self) -> bool:
        return False


OFF_OUTSIDE: Any = _OffOutside()


class SealedRecording(Recording):
    """The recording of one call, in which only inputs, parameters, buffers and random values can vary.

    Everything else is a constant. What can vary cannot be read into Python, where it would become one.
    """

    def __init__(self, state: Sequence[Tensor]) -> None:
        super().__init__()
        self._state = {id(tensor): tensor for tensor in state}
        self._seals: dict[int, tuple[Any, Callable[[], None], Any]] = {}
        self.written: list[weakref.ref[Tensor]] = []  # the constants that have been written to
        self._read = ByIdentity()
        self._thread = threading.get_ident()
        for tensor in state:
            self._seal(tensor, public=True)

    def add_input(self, tensor: Tensor, name: str) -> str:
        variable = self._block._declare(tensor, name)
        self._block._feeds.add(variable._name)
        self._add_source(tensor, variable)
        self._seal(tensor)
        return variable._name

    def _seal(self, tensor: Tensor, public: bool = False) -> None:
        """Every access to a storage's bytes first calls its `seal`. Other threads may use a public one."""
        storage = tensor._storage
        if id(storage) not in self._seals or storage.seal is None:
            seal = partial(self._check_access, public, storage.seal)
            self._seals[id(storage)], storage.seal = (storage, seal, storage.seal), seal

    def _check_access(self, public: bool, earlier: Callable[[], None] | None) -> None:
        if not public and threading.get_ident() != self._thread:
            raise RuntimeError(
                "cannot use a traced value in another thread, whose ops the trace does not see"
            )
        if any(isinstance(each, Capture) and each.recording is self for each in observers()):
            raise RuntimeError(
                "cannot read a traced value into Python, because the program would keep it as a constant; "
                "stay with tensor ops, and use `where` in the place of an `if`"
            )
        if earlier is not None:
            earlier()

    def unseal(self) -> None:
        for storage, seal, earlier in self._seals.values():
            if storage.seal is seal:
                storage.seal = earlier
        self._seals.clear()
        self._cells.clear()

    def _is_live(self, tensor: Tensor) -> bool:
        if is_persistent(tensor) or id(root_of(tensor)) in self._state:
            self._seal(tensor, public=True)
            return True
        if id(tensor._storage) in self._seals:
            raise NotImplementedError(
                f"a {describe(tensor)} tensor shares memory with a traced one, but no traced op made it; "
                "cut views and detach() inside the traced code"
            )
        return False

    def _record(self, op: Op, inputs: tuple[Any, ...], attrs: dict[str, Any]) -> Any:
        """A constant that is read and then written, such as a counter, would differ in the next call."""
        result = super()._record(op, inputs, attrs)
        roots = [root_of(x) for x in inputs if isinstance(x, Tensor)]
        if op.writes and self._read.get(roots[0]) and not self._follows(inputs[0]):
            self.written.append(weakref.ref(roots[0]))
        for root in roots[op.writes or is_view(op, inputs, result) :]:
            self._read.set(root, True)
        return result

    def _skips(self, op: Op, tensors: list[Tensor]) -> bool:
        return not op.random and not any(map(self._follows, tensors))

    def _stops(self, op: Op, operand: Any) -> bool:
        if not isinstance(operand, Tensor) or operand.dtype.kind in "biu" or op.name == "detach":
            return False
        if not self._follows(operand):
            return False
        # Whether a parameter is frozen is for each run to see.
        frozen = history.is_stopped(operand) and self._cell_of(operand).value is not None
        mode = grad_enabled.get()
        return (not mode and mode is not OFF_OUTSIDE) or (frozen and not is_persistent(operand))

    def _made(self, tensor: Tensor, variable: Variable) -> None:
        self._seal(tensor)

    def _adopt(self, tensor: Tensor, writes: bool) -> None:
        """From here on, a constant is a variable that starts with its present values."""
        base, root = self._cell_of(tensor).base, root_of(tensor)
        whole = root if self._cells.get(root) is base else tensor
        if base.value is None:
            if self._cells.get(whole) is not base or (
                writes and (whole is not root or root._storage.borrowed or root._storage.exports)
            ):
                raise NotImplementedError(
                    f"cannot capture this use of a {describe(tensor)} tensor, whose memory is from outside "
                    "the trace; use a copy() of it, or register it as a buffer"
                )
            base.value = self._block._lift(whole, False)
            base.stamp += 1
            self._seal(tensor)
        if writes and base.value._name in self._block._constants:
            self.written.append(weakref.ref(root))


class Capture(Observer):
    """Shows the ops of a context to a recording."""

    def __init__(self, recording: Recording) -> None:
        super().__init__()
        self.recording = recording

    def see(self, op: Op, inputs: tuple[Any, ...], attrs: dict[str, Any]) -> Any:
        return self.recording._record(op, inputs, attrs)

    def check_opaque(self, what: str, tensors: Sequence[Tensor], floating: bool | None) -> None:
        if any(map(self.recording._follows, tensors)):
            raise NotImplementedError(f"{what} is not made of ops, so a program cannot capture it")

    def check_backward(self, accumulates: bool) -> bool:
        if isinstance(self.recording, SealedRecording):
            raise NotImplementedError(
                "a program cannot capture a backward pass; use prim.grad on the program"
            )
        return False


Tracer._recorder = Recording
