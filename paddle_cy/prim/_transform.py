"""Derivatives as transforms of a block: linearize, then transpose."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypeAlias, overload

from paddle_cy._exchange._convert import as_tensor
from paddle_cy._program.plan import needed_ops
from paddle_cy._program.program import Block, Operator, Variable, describe
from paddle_cy._program.staging import builder_of, lift
from paddle_cy._tensor import Tensor
from paddle_cy._typing import ArrayLike
from paddle_cy.ops.operands import compute_dtype, is_inexact
from paddle_cy.prim._primitives import emit, fill
from paddle_cy.prim._rewrite import as_block, editing, lower_to_primitives
from paddle_cy.tracer.engine import states_behind
from paddle_cy.tracer.history import source_of
from paddle_cy.tracer.lists import all_of, in_form_of, listed
from paddle_cy.tracer.tape import RESULT, is_stopped, refuse_complex

Variables: TypeAlias = Sequence[Variable | None]


def as_variables(given: Any, what: str, optional: bool = False) -> list[Any]:
    return all_of(Variable, listed(given), what, optional)


def _names(block: Block, variables: Variables) -> list[str]:
    return [block._name_of(each) for each in variables if each is not None]


def _check_independent(block: Block, variables: Variables) -> None:
    for name in _names(block, variables):
        state = getattr(block._live.get(name), "_grad_state", None)
        if state is not None and state.hooks:
            raise NotImplementedError(f"{name!r} has a gradient hook, which a program cannot call")
        if name in block._feeds and block.vars[name]._is_frozen:
            raise ValueError(f"{name!r} has stop_gradient=True, so it has no derivative")
        if name in block._rewired:
            raise ValueError(
                f"simplify has changed which ops read {name!r}, so take a derivative in it before simplify"
            )


def _reached(ops: Iterable[Operator], names: Iterable[str]) -> tuple[list[Operator], set[Any]]:
    """The ops that depend on the named variables, and the names of all that does."""
    found, reached = [], set(names)
    for op in ops:
        if not reached.isdisjoint(op._operands):
            found.append(op)
            reached.update(op._results)
    return found, reached


def topo_path(
    xs: Variables, ys: Variables, block: Block | None = None
) -> tuple[list[Operator], list[Variable], list[Variable]]:
    """The ops that lead from `xs` to `ys`, in order; the xs that no y uses; and the ys that no x reaches."""
    xs, ys = as_variables(xs, "xs", True), as_variables(ys, "ys", True)
    block = as_block(block or next((each.block for each in (*xs, *ys) if each is not None), None))
    starts, ends = _names(block, xs), _names(block, ys)
    ops, reached = _reached(block.ops, starts)
    path, used = needed_ops(ops, ends)
    unused = [x for x in xs if x is not None and x.name not in used]
    return path, unused, [y for y in ys if y is not None and y.name not in reached]


def output_vars_on_path(path: Iterable[Operator]) -> dict[int, Variable]:
    """The results of the ops by their `id`, in order."""
    return {id(each): each for op in path for each in map(op.block.vars.__getitem__, op._results)}


class VarMap:
    """Links variables by identity. `varset` maps `id(v)` to `v` for each variable that can be looked up."""

    def __init__(self, name: str, varset: Mapping[int, Variable]) -> None:
        self.name, self.varset = name, varset
        self.tab: dict[int, int] = {}

    def add(self, key_var: Variable, value_var: Variable) -> None:
        self.tab[id(key_var)] = id(value_var)

    def add_rec(self, key_vars: Any, value_vars: Any) -> None:
        """`add` for each pair of two lists, nested alike. A value of None is skipped."""
        if isinstance(key_vars, list | tuple) and isinstance(value_vars, list | tuple):
            if len(key_vars) != len(value_vars):
                raise ValueError(f"cannot link {len(key_vars)} variables to {len(value_vars)}")
            for key, value in zip(key_vars, value_vars, strict=True):
                self.add_rec(key, value)
        elif value_vars is not None:
            self.add(*as_variables([key_vars, value_vars], self.name))

    def lookup(self, key_var: Variable) -> Variable | None:
        return self.varset.get(self.tab.get(id(key_var), 0))

    def delete(self, key_var: Variable) -> None:
        self.tab.pop(id(key_var), None)

    def delete_keyvars(self, key_vars: Iterable[Variable]) -> None:
        for each in key_vars:
            self.delete(each)

    def delete_valuevars(self, value_vars: Iterable[Variable]) -> None:
        gone = set(map(id, value_vars))
        self.tab = {key: value for key, value in self.tab.items() if value not in gone}

    def contain_var(self, key_var: Variable) -> bool:
        return id(key_var) in self.tab

    def contain_value(self, value_var: Variable) -> bool:
        return id(value_var) in self.tab.values()


def _looked_up(links: VarMap, variables: Any) -> Any:
    if isinstance(variables, list | tuple):
        return [_looked_up(links, each) for each in variables]
    return links.lookup(variables)


def _accumulate(totals: dict[str, Any], name: str, term: Any) -> None:
    """A rule gives eager zeros where nothing depends on its operand, and those are left out.

    A sum of narrow floats stays in float32 until `_rounded`.
    """
    if isinstance(term, Variable) and name in totals:
        totals[name] = totals[name].astype(compute_dtype(term.dtype), copy=False) + term
    elif isinstance(term, Variable):
        totals[name] = term


def _rounded(block: Block, totals: dict[str, Any], names: Iterable[str]) -> None:
    for name in names:
        if name in totals:
            totals[name] = totals[name].astype(block.vars[name].dtype, copy=False)


class Transform:
    """Differentiates within one block. `var2dot` links values to tangents, and `dot2bar` those to cotangents.

    The ops that it appends are primitives.
    """

    def __init__(self, block: Block) -> None:
        self.block = as_block(block)
        self.vars: dict[int, Variable] = self.init_vars(self.block)
        self.var2dot, self.dot2bar = VarMap("var2dot", self.vars), VarMap("dot2bar", self.vars)
        self._appended: set[Operator] = set()  # by `linearize`

    def init_vars(self, block: Block) -> dict[int, Variable]:
        """Each variable of a block, by its `id`."""
        return {id(each): each for each in as_block(block).vars.values()}

    def add_vars(self, new_vars: Iterable[Variable | None]) -> None:
        self.vars.update({id(each): each for each in new_vars if each is not None})

    def add_vars_rec(self, new_vars: Any) -> None:
        """`add_vars` for a variable or nested lists of them."""
        if isinstance(new_vars, list | tuple):
            for each in new_vars:
                self.add_vars_rec(each)
        else:
            self.add_vars(as_variables(new_vars, "new_vars", True))

    def erase_ops(self, ordered_indexes: Iterable[int]) -> None:
        """Removes the ops at these positions of the block."""
        gone = {self.block.ops[index] for index in ordered_indexes}
        self.block.ops[:] = [op for op in self.block.ops if op not in gone]

    def erase_dots(self, vars_to_erase: Iterable[Variable]) -> None:
        """Removes tangents from the block and from the maps."""
        dots = list(vars_to_erase)
        self.dot2bar.delete_keyvars(dots)
        self.var2dot.delete_valuevars(dots)
        for dot in dots:
            self.vars.pop(id(dot), None)
            self.block._forget(dot.name)

    def var2dot_rec(self, vars: Any) -> Any:
        """The tangent of a variable, or of each in nested lists."""
        return _looked_up(self.var2dot, vars)

    def dot2bar_rec(self, dots: Any) -> Any:
        """The cotangent of a tangent, or of each in nested lists."""
        return _looked_up(self.dot2bar, dots)

    def _seeds(self, variables: Variables, given: Any, what: str) -> list[Any]:
        """A Variable like each of `variables`: ones by default, and None for zero."""
        if given is None:
            return [None if x is None else fill(x.shape, 1, x.dtype) for x in variables]
        given = listed(given)
        if len(given) != len(variables):
            raise ValueError(f"got {len(given)} {what} for {len(variables)} variables")
        seeds = []
        for x, seed in zip(variables, given, strict=True):
            if x is not None and seed is not None:
                seed = seed if isinstance(seed, Variable) else as_tensor(seed).astype(x.dtype, copy=False)
                if (seed.shape, seed.dtype) != (x.shape, x.dtype):
                    raise ValueError(
                        f"{x.name!r} is {describe(x)}, but its entry in the {what} is {describe(seed)}"
                    )
                seed = self.block.vars[self.block._name_of(lift(self.block, seed))]
            seeds.append(None if x is None else seed)
        return seeds

    def _as_they_were(self, names: Iterable[Any]) -> list[Any]:
        """A Variable that the user holds may have moved on to the result of a later write."""
        block, cells = self.block, builder_of(self.block).cells
        listed = [block.vars[each] if type(each) is str else each for each in names]
        return [block._handle(x._name, x) if cells.get(x) else x for x in listed]

    def _publish(self, links: VarMap, found: dict[str, Any], start: int) -> None:
        lower_to_primitives(self.block, start)
        variables = self.block.vars
        self.add_vars(variables[name] for op in self.block.ops[start:] for name in op._results)
        for name, value in found.items():
            self.add_vars((variables[name], value))
            links.add(variables[name], value)

    def _tangent(self, op: Operator, dots: dict[str, Any]) -> Any:
        tangents = [
            dots.get(each) if k >= op._record.detaches else None for k, each in enumerate(op._operands)
        ]
        results = self._as_they_were(op._results)
        if all(each is None for each in tangents) or not any(is_inexact(each.dtype) for each in results):
            return None
        if op._record.derivative is None:
            hint = "; lower it with orig2prim first" if op._record.decompose else ""
            raise NotImplementedError(f"{op.type} has no derivative{hint}")
        operands = self._as_they_were(op._operands)
        refuse_complex(op.type, (*operands, *results))
        return op._record.derivative.jvp(op._record, tangents, operands, results[0], op.attrs)

    def linearize(
        self, xs: Variables, ys: Variables, xs_dot: Sequence[ArrayLike | None] | None = None
    ) -> tuple[list[Any], list[Any]]:
        """Appends the ops that give the tangents of `ys`, and returns `(xs_dot, ys_dot)`.

        The tangents of `xs` are ones by default. Given or returned, None is zero.
        """
        xs, ys = as_variables(xs, "xs"), as_variables(ys, "ys")
        for x in xs:
            if x is not None and not is_inexact(x.dtype):
                raise TypeError(f"only a floating variable has a derivative, but {x.name!r} is {x.dtype}")
        _check_independent(self.block, xs)
        with editing(self.block):
            path, start = topo_path(xs, ys, self.block)[0], len(self.block.ops)
            seeds = self._seeds(xs, xs_dot, "tangents")
            dots: dict[str, Any] = {}
            for name, seed in zip(_names(self.block, xs), seeds, strict=True):
                _accumulate(dots, name, seed)
            _rounded(self.block, dots, list(dots))
            for op in path:
                _accumulate(dots, op._results[0], self._tangent(op, dots))
                _rounded(self.block, dots, op._results)
            self.add_vars(seeds)
            self._publish(self.var2dot, dots, start)
        self._appended.update(self.block.ops[start:])
        return seeds, [dots.get(name) for name in _names(self.block, ys)]

    def _pull_back(self, op: Operator, linear: set[str], bars: dict[str, Any]) -> None:
        """The transpose of a linear op is its `vjp`, which then reads none of the linear operands."""
        derivative = op._record.derivative
        wanted = [position for position, each in enumerate(op._operands) if each in linear]
        reads = () if derivative is None else derivative.reads(wanted, len(op._operands))
        if derivative is None or any(position in reads for position in (*wanted, RESULT)):
            raise ValueError(f"{op.type} is not linear in the tangents, so it has no transpose")
        result = op._results[0]
        terms = derivative.vjp(
            bars[result], wanted, self._as_they_were(op._operands), *self._as_they_were([result]), op.attrs
        )
        for position, term in zip(wanted, terms, strict=True):
            _accumulate(bars, op._operands[position], term)

    def transpose(
        self,
        ys_dot: Variables,
        xs_dot: Variables,
        ys_bar: Sequence[ArrayLike | None] | None = None,
        retain_fwd: bool = False,
    ) -> tuple[list[Any], list[Any]]:
        """Appends the transpose of the linear map from `xs_dot` to `ys_dot`, and returns `(ys_bar, xs_bar)`.

        The cotangents of `ys_dot` are ones by default. The tangent ops are erased, unless `retain_fwd`.
        """
        ys_dot, xs_dot = as_variables(ys_dot, "ys_dot", True), as_variables(xs_dot, "xs_dot", True)
        _check_independent(self.block, xs_dot)
        with editing(self.block):
            path, sources = topo_path(xs_dot, ys_dot, self.block)[0], _names(self.block, xs_dot)
            linear = {*sources, *(name for op in path for name in op._results)}
            start = len(self.block.ops)
            seeds = self._seeds(ys_dot, ys_bar, "cotangents")
            bars: dict[str, Any] = {}
            for dot, seed in zip(ys_dot, seeds, strict=True):
                if dot is not None:
                    _accumulate(bars, dot.name, seed)
            for op in reversed(path):
                if not bars.keys().isdisjoint(op._results):
                    _rounded(self.block, bars, op._results)
                    self._pull_back(op, linear, bars)
            _rounded(self.block, bars, list(bars))
            self._publish(self.dot2bar, bars, start)
            xs_bar = [None if dot is None else bars.get(dot.name) for dot in xs_dot]
            if not retain_fwd:
                self._erase_tangents(path, sources, _names(self.block, [*seeds, *xs_bar]))
        return seeds, xs_bar

    def _erase_tangents(self, path: list[Operator], sources: list[str], results: list[str]) -> None:
        """What an op of anyone else's still reads stays."""
        ops = self.block.ops
        doomed = {*path, *(op for op in _reached(ops, sources)[0] if op in self._appended)}
        seeded = set(sources)
        doomed.update(op for op in self._appended if not seeded.isdisjoint(op._results))
        kept = [*results, *self.block._updates.values()]
        kept += [name for op in ops if op not in doomed for name in op._results]
        doomed.difference_update(needed_ops(ops, kept)[0])
        dots = [self.block.vars[name] for op in ops if op in doomed for name in op._results]
        self.erase_ops([index for index, op in enumerate(ops) if op in doomed])
        self.erase_dots(dots)


def _check_no_hidden_path(block: Block, parameters: list[Tensor]) -> None:
    """To a program, every live tensor is independent of the others."""
    identities, states = set(map(id, parameters)), set(map(source_of, parameters))
    for name, tensor in block._live.items() if parameters else ():
        state = source_of(tensor)
        # A frozen parameter's views have no history to tell by.
        views = id(tensor._root) in identities and not is_stopped(tensor)
        if views or (state is not None and (states_behind([state]) - {state}) & states):
            raise ValueError(
                f"{name!r} was made of a parameter outside program_guard, so the program cannot tell how"
            )


def _lowered(outputs: Any, inputs: Any) -> tuple[Block, list[Variable], list[Variable]]:
    """An input may be a parameter, which stands for its variable."""
    ys = as_variables(outputs, "outputs")
    given = listed(inputs)
    if not ys or not given:
        raise ValueError("outputs and inputs must each hold at least one Variable")
    block = ys[0].block
    live = {id(tensor): block.vars[name] for name, tensor in block._live.items()}
    for x in given:
        if isinstance(x, Tensor) and not isinstance(x, Variable) and id(x) not in live:
            raise ValueError(f"an eager {describe(x)} tensor among the inputs is no parameter of the program")
    _check_no_hidden_path(block, [x for x in given if id(x) in live])
    xs = as_variables([live.get(id(x), x) for x in given], "inputs")
    _names(block, xs + ys)
    return block, ys, xs


def _shaped_like(given: Any, variables: list[Variable], found: list[Any]) -> Any:
    """Each is a new Variable, since a rule may pass its seed on to several, and the user may write to one."""
    results = [
        fill(x.shape, 0, x.dtype) if d is None else emit("cast", d, dtype=d.dtype)
        for x, d in zip(variables, found, strict=True)
    ]
    return in_form_of(given, results)


@overload
def forward_grad(outputs: Tensor, inputs: Tensor | Sequence[Tensor], grad_inputs: Any = None) -> Variable: ...
@overload
def forward_grad(
    outputs: Sequence[Tensor], inputs: Tensor | Sequence[Tensor], grad_inputs: Any = None
) -> list[Variable]: ...
def forward_grad(outputs: Any, inputs: Any, grad_inputs: Any = None) -> Any:
    """The tangent of each output, for the inputs' tangents: ones by default. It lowers the block first."""
    block, ys, xs = _lowered(outputs, inputs)
    with editing(block):
        lower_to_primitives(block)
        return _shaped_like(outputs, ys, Transform(block).linearize(xs, ys, grad_inputs)[1])


@overload
def grad(outputs: Tensor | Sequence[Tensor], inputs: Tensor, grad_outputs: Any = None) -> Variable: ...
@overload
def grad(
    outputs: Tensor | Sequence[Tensor], inputs: Sequence[Tensor], grad_outputs: Any = None
) -> list[Variable]: ...
def grad(outputs: Any, inputs: Any, grad_outputs: Any = None) -> Any:
    """The gradient in each input, for the outputs' cotangents: ones by default. It lowers the block first.

    >>> with pc.static.program_guard(program := pc.static.Program()):
    ...     x = pc.static.data("x", [])
    ...     third = pc.prim.grad(pc.prim.grad(pc.prim.grad(x**4, x), x), x)
    >>> pc.static.Executor().run(program, {"x": 2}, [third])
    [array(48., dtype=float32)]
    """
    block, ys, xs = _lowered(outputs, inputs)
    with editing(block):
        lower_to_primitives(block)
        transform = Transform(block)
        xs_dot, ys_dot = transform.linearize(xs, ys)
        return _shaped_like(inputs, xs, transform.transpose(ys_dot, xs_dot, grad_outputs)[1])
