"""Programs: ops on Variables are written down, and an Executor runs them."""

from paddle_cy import _public
from paddle_cy._program.program import (
    Block as Block,
    Operator as Operator,
    Program as Program,
    Variable as Variable,
)
from paddle_cy.static._building import (
    data as data,
    default_main_program as default_main_program,
    program_guard as program_guard,
)
from paddle_cy.static._executor import Executor as Executor

_public.declare(globals())
