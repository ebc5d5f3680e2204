"""Primitives, the rewrites between them and ordinary ops, and derivatives as transforms of a program."""

from paddle_cy import _public
from paddle_cy.prim import _elementwise, _structural  # noqa: F401
from paddle_cy.prim._rewrite import (
    lower_composite as lower_composite,
    orig2prim as orig2prim,
    prim2orig as prim2orig,
    register_composite as register_composite,
    register_orig2prim as register_orig2prim,
    register_prim2orig as register_prim2orig,
    to_prim as to_prim,
)
from paddle_cy.prim._simplify import simplify as simplify
from paddle_cy.prim._transform import (
    Transform as Transform,
    VarMap as VarMap,
    forward_grad as forward_grad,
    grad as grad,
    output_vars_on_path as output_vars_on_path,
    topo_path as topo_path,
)

_public.declare(globals())
