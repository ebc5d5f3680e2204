"""Primitives, the rewrites between them and ordinary ops, and derivatives as transforms of a program."""

from paddle_cy.prim import _elementwise, _structural  # noqa: F401
from paddle_cy.prim._rewrite import (
    lower_composite,
    orig2prim,
    prim2orig,
    register_composite,
    register_orig2prim,
    register_prim2orig,
    to_prim,
)
from paddle_cy.prim._simplify import simplify
from paddle_cy.prim._transform import Transform, VarMap, forward_grad, grad, output_vars_on_path, topo_path

__all__ = [
    "Transform",
    "VarMap",
    "forward_grad",
    "grad",
    "lower_composite",
    "orig2prim",
    "output_vars_on_path",
    "prim2orig",
    "register_composite",
    "register_orig2prim",
    "register_prim2orig",
    "simplify",
    "to_prim",
    "topo_path",
]
