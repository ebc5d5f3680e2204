"""Generates a kernel's body from a list of steps. One op is a chain too, and a fused pass a longer one."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from paddle_cy._array._dtype import code_of, kind_of
from paddle_cy.cuda._launch import WIDEST, Loop, blocks_for, launch
from paddle_cy.cuda._loops import address_of

if TYPE_CHECKING:
    from paddle_cy._tensor import Tensor
    from paddle_cy._typing import DType

_TYPES = {"b": "bool", "i": "i64", "u": "i64", "f": "float"}
_WIDE_TYPES = {"u": "u64", "f": "double"}
_MOST_STATEMENTS = 256  # once the lanes are unrolled; it bounds the time to compile


def compute_type(dtype: DType, op: str) -> str:
    """The C++ type in which values of a dtype compute."""
    kind = kind_of(dtype)
    if kind == "c":
        raise NotImplementedError(f"{op} of {dtype} numbers does not run on a GPU; call .cpu() first")
    return _WIDE_TYPES[kind] if dtype.itemsize == 8 and kind in _WIDE_TYPES else _TYPES[kind]


class Formula(NamedTuple):
    """An elementwise op: a C++ expression in `a` and `b`, which are read as `dtypes`.

    One that `selects` has no expression. It moves the bits of its second or third input, as its first says.
    """

    name: str
    expression: str
    dtypes: tuple[DType, ...]
    result: DType
    is_cheap: bool = True
    selects: bool = False


class Step(NamedTuple):
    """A step of `Backend.run_pass`, which describes them."""

    action: str
    dtype: DType
    inputs: tuple[int, ...] = ()
    detail: Any = None


def _formula_code(formula: Formula, target: str, dtype: str, inputs: list[tuple[str, str | None]]) -> str:
    """An input is a value's address and its dtype, which is None for a number."""

    def read(position: int) -> str:
        (value, stored), kind = inputs[position], compute_type(formula.dtypes[position], formula.name)
        return f"load<{kind}>({value}, {stored})" if stored else f"from_bits<{kind}>(at<u64>({value}))"

    if formula.selects:
        first, second = (f"move_word({target}, {value}, itemsize_of({dtype}));" for value, _ in inputs[1:])
        return f"if ({read(0)}) {first} else {second}"
    names = "abc"[: len(inputs)]
    code = [f"const int dtype = {dtype};", *(f"auto {name} = {read(k)};" for k, name in enumerate(names))]
    code += ["align_signs(a, b);"] if len(inputs) == 2 else []
    result = compute_type(formula.result, formula.name)
    return "{ " + " ".join(code) + f" store({target}, dtype, {result}({formula.expression})); }}"


class Chain:
    """Steps with their operands: kernels/chain.cuh's struct of the same name, and its settings.

    Unless it is `exact`, its kernel reads the dtypes from its arguments and takes one element at a time.
    """

    def __init__(self, steps: Sequence[Step], operands: Sequence[Any], exact: bool) -> None:
        owners = [step for step in steps if step.action in ("load", "number", "store", "fold")]
        self._operands = list(zip(owners, operands, strict=True))
        self.steps, self.exact = steps, exact
        self.tensors = self.operands_of("load", "store")
        widest = max(each.itemsize for each in self.tensors)
        self.lanes = WIDEST // widest if exact else 1
        while self.lanes > 1 and self.lanes * len(steps) > _MOST_STATEMENTS:
            self.lanes //= 2

    def operands_of(self, *actions: str) -> list[Any]:
        return [operand for step, operand in self._operands if step.action in actions]

    def dtype_at(self, position: int) -> str:
        return str(code_of(self.steps[position].dtype)) if self.exact else f"int(chain.dtypes[{position}])"

    def _body(self) -> str:
        """Reads all operands, takes each lane through the steps, and then writes."""
        before, each_lane, after, values = (list[str]() for _ in range(4))
        tensors = numbers = 0
        for position, (action, dtype, inputs, detail) in enumerate(self.steps):
            own, value = self.dtype_at(position), f"(char *)&v{position}"
            given = [
                (values[k], None if self.steps[k].action == "number" else self.dtype_at(k)) for k in inputs
            ]
            if action in ("load", "store"):
                value, width = f"m{tensors}[lane]", dtype.itemsize if self.exact else WIDEST
                before.append(f"Lanes<{width}> m{tensors}(chain, {tensors}, offsets, count, {own});")
                (before if action == "load" else after).append(f"m{tensors}.{action}_all();")
                tensors += 1
            elif action == "number":
                before.append(f"Word<16> v{position}; at<u64>({value}) = chain.numbers[{numbers}];")
                numbers += 1
            elif action == "retype":
                value = given[0][0]
            elif action == "fold":
                each_lane.append(f"if (lane < count) fold(lane, {given[0][0]}, {given[0][1]});")
            else:
                each_lane.append(f"Word<16> v{position};")
            if action == "apply":
                each_lane.append(_formula_code(detail, value, own, given))
            elif action in ("cast", "store") and self.steps[inputs[0]].dtype == dtype:
                each_lane.append(f"move_word({value}, {given[0][0]}, itemsize_of({own}));")
            elif action in ("cast", "store"):
                each_lane.append(f"cast({value}, {own}, {given[0][0]}, {given[0][1]});")
            values.append(value)
        return " \\\n    ".join([*before, "FOR_EACH_LANE {", *each_lane, "}", *after])

    def settings(self) -> dict[str, object]:
        counts = {"TENSORS": len(self.tensors), "NUMBERS": len(self.operands_of("number")) + 1}
        return {"BODY": self._body(), "LANES": self.lanes, "DTYPES": len(self._dtypes()), **counts}

    def _dtypes(self) -> list[int]:
        return [0] if self.exact else [code_of(step.dtype) for step in self.steps]

    def variables(self) -> list[int]:
        """C++ has no empty arrays, so there is a spare number."""
        return [*map(address_of, self.tensors), *self.operands_of("number"), 0]

    def in_packs(self, loop: Loop, lanes: int) -> tuple[Loop, list[int]]:
        """A loop that takes `lanes` elements of its last axis at a time, and the rest of the struct.

        The tensors' strides follow one other row, which from here on counts the elements along that axis.
        """
        shape, rows = (loop.shape, loop.strides) if loop.shape else ((1,), [(0,)] * len(loop.strides))
        strides = [(*row[:-1], row[-1] * lanes) for row in [(*[0] * (len(shape) - 1), 1), *rows[1:]]]
        steps = [row[-1] for row in rows[1 : 1 + len(self.tensors)]]
        return Loop((*shape[:-1], -(-shape[-1] // lanes)), strides), [shape[-1], *steps, *self._dtypes()]


def launch_map(chain: Chain) -> None:
    """A chain with no fold. It visits the elements as its first result lies in memory."""
    leader: Tensor = chain.operands_of("store")[0]
    loop = Loop.over(leader.shape, leader.strides, *(each.strides for each in chain.tensors))
    loop, words = chain.in_packs(loop, chain.lanes)
    blocks = blocks_for(loop.size)
    launch("map.map", leader, chain.variables(), (*words, loop), blocks, loop.size, **chain.settings())
