"""Choosing the program that is being built, and giving it inputs."""

from __future__ import annotations

from paddle_cy._array import _dtype, _layout
from paddle_cy._program.program import Program, Variable
from paddle_cy._program.staging import builder_of, building, guarded_block
from paddle_cy._registry import Spec
from paddle_cy._typing import DTypeLike, ShapeLike
from paddle_cy.tracer.cells import Cell
from paddle_cy.tracer.scope import Scope

_MAIN_PROGRAM = Program()


def as_program(program: Program) -> Program:
    if not isinstance(program, Program):
        raise TypeError(f"expected a Program, got {type(program).__name__}")
    return program


def default_main_program() -> Program:
    """The program of the innermost `program_guard`, or else the process's own."""
    block = guarded_block()
    return _MAIN_PROGRAM if block is None else block.program


def program_guard(program: Program) -> Scope:
    """A context manager and decorator under which `data` and the random functions add to `program`."""
    return building(as_program(program).global_block())


def data(name: str, shape: ShapeLike, dtype: DTypeLike = "float32") -> Variable:
    """An input of the current program, which each run is fed.

    >>> with pc.static.program_guard(program := pc.static.Program()):
    ...     y = pc.tanh(pc.static.data("x", [2, 3])) + 1
    >>> print(program)
    x: float32[2, 3] = data
    tmp_0: float32[2, 3] = tanh(x)
    tmp_1: float32[2, 3] = add(tmp_0, 1)
    """
    block = default_main_program().global_block()
    if not isinstance(name, str):
        raise TypeError(f"a variable's name is a string, got {name!r}")
    if not name or name in block.vars:
        raise ValueError(f"the name {name!r} is {'already in the program' if name else 'empty'}")
    if (isinstance(shape, list | tuple) and any(side is None for side in shape)) or min(
        _layout.as_shape(shape), default=0
    ) < 0:
        raise ValueError(f"a program's shapes are fixed, so {name!r} cannot have the shape {shape}")
    variable = block._declare(Spec(_layout.as_shape(shape), _dtype.as_dtype(dtype)), name)
    block._feeds.add(name)
    builder_of(block).cells.set(variable, Cell(variable, name))
    return variable
