"""Program, Block, Operator and Variable: ops written down instead of run."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache, lru_cache
from typing import Any, NoReturn

from paddle_cy._array import _movement, _views
from paddle_cy._array._strided import alias, recast
from paddle_cy._place import CPU
from paddle_cy._registry import OPS, Op, Spec
from paddle_cy._tensor import Tensor
from paddle_cy._typing import DType
from paddle_cy.tracer.cells import ByIdentity, Cell
from paddle_cy.tracer.observers import unobserved
from paddle_cy.tracer.tape import State

_NO_HISTORY = State(False)  # of every Variable, which is marked as traced only to reach the hook


def _refuse_access() -> NoReturn:
    raise RuntimeError(
        "a Variable has no values until an Executor runs its program; fetch it, "
        "or use `where` in the place of an `if`"
    )


@cache
def _sealed_element(dtype: DType) -> Tensor:
    """Every access to a storage's bytes first calls its `seal`."""
    element: Tensor = _movement.empty((), dtype, CPU, True)
    element._storage.seal = _refuse_access
    return element


@lru_cache(maxsize=1024)
def _phantom(shape: tuple[int, ...], dtype: DType) -> Tensor:
    return _views.broadcast_to(_sealed_element(dtype), shape)


def describe(value: Any) -> str:
    """A dtype and a shape, as in `float32[2, 3]`."""
    return f"{value.dtype}{list(value.shape)}"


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

    __slots__ = ("_block", "_cell", "_name")
    _block: Block
    _cell: Cell | None
    _name: str

    def __init__(self, *arguments: Any) -> None:
        raise TypeError("a Variable comes from static.data, or from an op on another Variable")

    __hash__ = object.__hash__  # type: ignore[assignment]

    @property
    def block(self) -> Block:
        return self._block

    @property
    def name(self) -> str:  # type: ignore[override]
        if self._cell is not None:
            self._cell.read()
        return self._name

    @property
    def stop_gradient(self) -> bool:
        """False for a floating Variable: any can be differentiated. Use `detach()` to stop a derivative."""
        return self.dtype.kind in "biu"

    @stop_gradient.setter
    def stop_gradient(self, stop_gradient: bool) -> None:
        if stop_gradient and not self.stop_gradient and self._name not in self._block._feeds:
            self._take_over(self._block._append(OPS["detach"], (self,), {}))

    def is_contiguous(self) -> bool:
        """A Variable counts as C-ordered unless a view has rearranged it."""
        cuts = () if self._cell is None else self._cell.cuts()
        return all(cut.op.reshapes or cut.op.name == "detach" for cut in cuts)

    def contiguous(self) -> Tensor:
        return self if self.is_contiguous() else self.copy()

    def __repr__(self) -> str:
        return f"Variable({self._name!r}, shape={self.shape}, dtype={self.dtype})"

    __str__ = __repr__

    def _take_over(self, fresh: Variable) -> None:
        """Exchanges names with a result that nobody else holds. Ops know their operands by name."""
        listed = self._block.vars
        if listed.get(self._name) is self:
            listed[self._name] = fresh
        listed[fresh._name] = self
        self._name, fresh._name = fresh._name, self._name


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

    def __init__(self, program: Program) -> None:
        self.program = program
        self.ops: list[Operator] = []
        self.vars: dict[str, Variable] = {}
        self._feeds: set[str] = set()
        self._constants: dict[str, Tensor] = {}  # private copies
        self._live: dict[str, Tensor] = {}  # parameters and buffers, which each run reads afresh
        self._updates: dict[str, str] = {}  # for a live or fed variable, what it holds after a run
        self._rewired: set[str] = set()  # `simplify` has changed what reads these, and so their derivatives
        self._numbers = itertools.count()  # shared with clones, in which a name so means the same
        self._lifted = ByIdentity()  # for an eager tensor, its variable's name and the version that it had
        self._plans: dict[Any, Any] = {}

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
        variable: Variable = recast(_phantom(spec.shape, spec.dtype), Variable)
        variable._block, variable._name, variable._cell = self, name, None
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
        name = variable.name
        if variable._block is not self:
            raise ValueError(f"the variable {name!r} belongs to another program")
        if name not in self.vars:
            raise ValueError(f"the variable {name!r} has been removed from its program")
        return name

    def _append(
        self, record: Op, operands: Sequence[Any], attrs: dict[str, Any], names: Sequence[str] = ()
    ) -> Any:
        """Writes down an op on Variables and numbers, and returns its result or a tuple of them."""
        given = tuple([self._name_of(each) if type(each) is Variable else each for each in operands])
        specs = record.infer(*operands, **attrs)
        if type(specs) is Spec:
            result = self._declare(specs, *names)
            self.ops.append(Operator(self, record, given, (result._name,), attrs))
            return result
        results = tuple(itertools.starmap(self._declare, itertools.zip_longest(specs, names)))
        self.ops.append(Operator(self, record, given, tuple(each._name for each in results), attrs))
        return results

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

    @contextmanager
    def _all_or_nothing(self) -> Iterator[None]:
        """Puts the block back as it was if the body raises."""
        ops, feeds, rewired = self.ops.copy(), self._feeds.copy(), self._rewired.copy()
        tables: list[dict[str, Any]] = [self.vars, self._constants, self._live, self._updates]
        saved = [table.copy() for table in tables]
        try:
            yield
        except BaseException:
            self.ops[:], self._feeds, self._rewired = ops, feeds, rewired
            for table, entries in zip(tables, saved, strict=True):
                table.clear()
                table.update(entries)
            raise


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


class ProgramCell(Cell):
    """A cell whose values are Variables."""

    __slots__ = ()

    def run(self, op: Op, operands: tuple[Any, ...], attrs: dict[str, Any]) -> Any:
        return operands[0]._block._append(op, operands, attrs)
