"""Programs: ops on Variables are written down, and an Executor runs them."""

from paddle_cy._program.program import Block, Operator, Program, Variable
from paddle_cy.static._building import data, default_main_program, program_guard
from paddle_cy.static._executor import Executor

__all__ = [
    "Block",
    "Executor",
    "Operator",
    "Program",
    "Variable",
    "data",
    "default_main_program",
    "program_guard",
]
