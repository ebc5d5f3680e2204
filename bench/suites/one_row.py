"""Replaying a small MLP on one row, beside NumPy written by hand."""

from bench.case import Suite, Target
from bench.suites.programs import ONE_ROW, mlp_case

SUITE = Suite("One row", lambda nbytes, turn: [mlp_case(*ONE_ROW)], (Target("worst case", 2.0),), peers=())
