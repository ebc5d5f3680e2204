"""Program, Block, Operator and Variable: ops written down instead of run."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from typing import Any, NoReturn, TypeVar

from paddle_cy._array import _movement, _views
from paddle_cy._array._strided import alias, recast
from paddle_cy._registry import OPS, Op, Spec
from paddle_cy._tensor import Tensor
from paddle_cy.tracer.account import Follower
from paddle_cy.tracer.cells import ByIdentity
from paddle_cy.tracer.names import Numbers
from paddle_cy.tracer.observers import tell, unobserved
from paddle_cy.tracer.slots import slots_of
from paddle_cy.tracer.tape import State, laid_out, stagers

_Entry = TypeVar("_Entry")
_NO_HISTORY = State(False)  # of every Variable, which is marked as traced only to reach the hook


def _refuse_access() -> NoReturn:
    raise RuntimeError(
        "a Variable has no values until an Executor runs its program; fetch it, "
        "or use `where` in the place of an `if`"
    )


def describe(value: Any) -> str:
    """A dtype and a shape, as in `float32[2, 3]`."""
    return f"{value.dtype}{list(value.shape)}"


def _looked_up(table: dict[str, _Entry], name: str, failure: str) -> _Entry:
    if not isinstance(name, str):
        raise TypeError(f"a name is a string, got {name!r}")
    if name not in table:
        raise ValueError(f"{failure} {name!r}")
    return table[name]


def snapshot(tensor: Tensor) -> Tensor:
    """A private copy of the values. What is only repeated is stored once."""
    with unobserved():
        key = tuple(slice(None) if stride else slice(1) for stride in tensor.strides)
        distinct = OPS["getitem"].run((alias(tensor),), {"key": (*key, ...)})
        return _views.broadcast_to(_movement.copy(distinct), tensor.shape)


class Variable(Tensor):
    """A value of a program, with a shape and a dtype but no elements. An op on it is appended to its block.

    A write in place appends an op too, and the Variable takes the name of that op's result.
    """

    __slots__ = ("_block", "_is_certain", "_is_frozen", "_name", "_strides")
    _block: Block
    _name: str
    _strides: tuple[int, ...] | None  # those of its eager twin, or None for C order
    _is_certain: bool  # of that layout
    _is_frozen: bool  # for data, whose name has to stay: its `stop_gradient` is set

    def __init__(self, *arguments: Any) -> None:
        raise TypeError("a Variable comes from static.data, or from an op on another Variable")

    __hash__ = object.__hash__

    @property
    def block(self) -> Block:
        return self._block

    @property
    def name(self) -> str:  # type: ignore[override]
        builder, listed = self._block._builder, self._block.vars
        if builder and builder.cells.get(self) and (name := builder.read(self)) != self._name:
            if listed.get(self._name) is self:  # ops know their operands by name, so another takes the old
                listed[self._name] = self._block._handle(self._name, self)
            listed[name], self._name = self, name
        return self._name

    @property
    def stop_gradient(self) -> bool:
        """False for a floating Variable: any can be differentiated. Use `detach()` to stop a derivative."""
        return self.dtype.kind in "biu"

    @stop_gradient.setter
    def stop_gradient(self, stop_gradient: bool) -> None:
        tell("see_flag", self, bool(stop_gradient))
        self._is_frozen = bool(stop_gradient)
        if self.name not in self._block._feeds:
            Follower.see_flag(stagers[Variable](self), self, self._is_frozen)

    def _packed(self, order: Sequence[int]) -> tuple[int, ...]:
        """The strides with which its axes would lie in this order."""
        inner = (order[order.index(axis) + 1 :] for axis in range(self.ndim))
        return tuple(self.itemsize * math.prod(self.shape[axis] for axis in axes) for axes in inner)

    @property
    def _twin(self) -> Tensor:
        """A tensor of its eager twin's layout, with no memory to match."""
        return laid_out(self, self.shape, self._strides or self._packed(range(self.ndim)), self)

    def is_contiguous(self) -> bool:
        """Whether its eager twin would be. Data is, and so counts a result whose layout is not known."""
        return self._strides is None or self._twin.is_contiguous()

    def contiguous(self) -> Tensor:
        return self if self._is_certain and self.is_contiguous() else self.ravel().reshape(self.shape)

    def __repr__(self) -> str:
        return f"Variable({self._name!r}, shape={self.shape}, dtype={self.dtype})"

    __str__ = __repr__


class Operator:
    """One op of a block. Its operands are the names of variables, or Python numbers."""

    __slots__ = ("_operands", "_record", "_results", "attrs", "block")

    def __init__(
        self,
        block: Block,
        record: Op,
        operands: tuple[Any, ...],
        results: tuple[str, ...],
        attrs: dict[str, Any],
    ) -> None:
        self._record, self._operands, self._results = record, operands, results
        self.block, self.attrs = block, attrs

    @property
    def type(self) -> str:
        """The op's name, which is that of its public function."""
        return self._record.name

    @property
    def input_arg_names(self) -> list[str]:
        return [each for each in self._operands if type(each) is str]

    @property
    def output_arg_names(self) -> list[str]:
        return list(self._results)

    @property
    def input_names(self) -> list[str]:
        """The slots of its operands, as `Tracer.trace` has them."""
        return list(slots_of(self.type, self._operands))

    @property
    def output_names(self) -> list[str]:
        return ["Out"]

    def input(self, name: str) -> list[str]:
        """The names of the variables in a slot."""
        slot = _looked_up(slots_of(self.type, self._operands), name, f"{self.type} has no input slot")
        return [each for each in slot if type(each) is str]

    def output(self, name: str) -> list[str]:
        return list(_looked_up({"Out": self._results}, name, f"{self.type} has no output slot"))

    def attr(self, name: str) -> Any:
        return _looked_up(self.attrs, name, f"{self.type} has no attribute")

    def _call_text(self) -> str:
        attrs = (
            f"{key}={value if hasattr(value, 'itemsize') else repr(value)}"
            for key, value in self.attrs.items()
            if value is not None
        )
        return f"{self.type}({', '.join([*map(str, self._operands), *attrs])})"

    def __repr__(self) -> str:
        return f"{', '.join(self._results)} = {self._call_text()}"


class Block:
    """Ops in the order of running, and their variables by name. Each name is given a value once."""

    _builder: Any = None  # the recorder of ops on its Variables, once there has been one

    def __init__(self, program: Program) -> None:
        self.program = program
        self.ops: list[Operator] = []
        self.vars: dict[str, Variable] = {}
        self._feeds: set[str] = set()
        self._constants: dict[str, Tensor] = {}  # private copies
        self._live: dict[str, Tensor] = {}  # parameters and buffers, which each run reads afresh
        self._updates: dict[str, str] = {}  # for a live or fed variable, what it holds after a run
        self._rewired: set[str] = set()  # `simplify` has changed what reads these, and so their derivatives
        self._numbers = Numbers()  # shared with clones, in which a name so means the same
        self._lifted = ByIdentity()  # for an eager tensor, its variable's name and the version that it had
        self._plans: dict[Any, Any] = {}

    def var(self, name: str) -> Variable:
        """The variable of this name."""
        found = _looked_up(self.vars, name, "the program has no variable")
        return found if found.name == name else self.vars[name]

    def __str__(self) -> str:
        lines = []
        for kind, names in ("data", self._feeds), ("state", self._live), ("constant", self._constants):
            lines += [
                f"{name}: {describe(each)} = {kind}" for name, each in self.vars.items() if name in names
            ]
        for op in self.ops:
            results = ", ".join(f"{name}: {describe(self.vars[name])}" for name in op._results)
            lines.append(f"{results} = {op._call_text()}")
        lines += [f"{name} <- {value}" for name, value in self._updates.items()]
        return "\n".join(lines)

    def _handle(self, name: str, spec: Any) -> Variable:
        """A Variable that `vars` does not list."""
        variable: Variable = recast(laid_out(spec, spec.shape), Variable)
        variable._storage.seal = _refuse_access  # which every access to the bytes calls first
        variable._block, variable._name, variable._strides = self, name, None
        variable._is_certain, variable._is_frozen = True, False
        variable._set_grad_state(_NO_HISTORY, True)
        return variable

    def _declare(self, spec: Any, name: str | None = None, stem: str = "tmp") -> Variable:
        """A new variable. It gets a number if it has no name, or one that is taken."""
        stem = name or stem
        while name is None or name in self.vars:
            name = f"{stem}_{next(self._numbers)}"
        variable = self.vars[name] = self._handle(name, spec)
        return variable

    def _name_of(self, variable: Variable) -> str:
        if variable._block is not self:
            raise ValueError(f"the variable {variable._name!r} belongs to another program")
        self._listed(name := variable.name)
        return name

    def _listed(self, name: str) -> Variable:
        return _looked_up(self.vars, name, "a variable has been removed from its program:")

    def _append(
        self, record: Op, operands: Sequence[Any], attrs: dict[str, Any], names: Sequence[str] = ()
    ) -> Any:
        """Writes down an op on Variables, their names and numbers. Returns its result or a tuple of them."""
        given = tuple([self._name_of(each) if type(each) is Variable else each for each in operands])
        specs = record.infer(*[self._listed(each) if type(each) is str else each for each in given], **attrs)
        pairs = itertools.zip_longest([specs] if type(specs) is Spec else specs, names)
        results = tuple(itertools.starmap(self._declare, pairs))
        self.ops.append(Operator(self, record, given, tuple([each._name for each in results]), attrs))
        return results[0] if type(specs) is Spec else results

    def _lift(self, tensor: Tensor, live: bool) -> Variable:
        """The variable for an eager tensor: the tensor itself if `live`, and otherwise its values now."""
        storage = tensor._storage
        version = "live" if live else None if storage.borrowed or storage.exports else storage.version
        name, known = self._lifted.get(tensor) or (None, None)
        if version is not None and known == version and name in self.vars:
            return self.vars[name]
        state = tensor._grad_state
        if live:
            variable = self._declare(tensor, state and state.name, "state")
            self._live[variable._name] = tensor
        else:
            value = snapshot(tensor)
            variable = self._declare(tensor, None, "constant")
            self._constants[variable._name] = value
        self._lifted.set(tensor, (variable._name, version))
        return variable

    def _forget(self, name: str) -> None:
        for table in self.vars, self._constants, self._live:
            table.pop(name, None)


class Program:
    """One straight-line block of ops. `print` lists it."""

    def __init__(self) -> None:
        self._block = Block(self)

    def global_block(self) -> Block:
        return self._block

    def current_block(self) -> Block:
        """The global block, as there is no other."""
        return self._block

    def clone(self) -> Program:
        """A program that can be changed apart from this one. They share their parameters and buffers."""
        twin = Program()
        old, new = self._block, twin._block
        new.ops += [Operator(new, op._record, op._operands, op._results, dict(op.attrs)) for op in old.ops]
        new.vars.update({name: new._handle(name, variable) for name, variable in old.vars.items()})
        new._feeds, new._constants, new._updates = set(old._feeds), dict(old._constants), dict(old._updates)
        new._live, new._rewired, new._numbers = dict(old._live), set(old._rewired), old._numbers
        for name, tensor in new._live.items():
            new._lifted.set(tensor, (name, "live"))
        return twin

    def __deepcopy__(self, memo: dict[int, Any]) -> Program:
        return self.clone()

    def __str__(self) -> str:
        return str(self._block)

    def __repr__(self) -> str:
        return f"<Program of {len(self._block.ops)} ops>"
