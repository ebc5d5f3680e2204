"""The derivative of an elementwise op: the commonest kind, which in Python would cost more than its ops."""

cimport cython

from paddle_cy.ops.derivatives import reduce_like, sum_like
from paddle_cy.tracer.tape import RESULT, zeros_for

_POSITIONS = {"x": 0, "x1": 0, "x2": 1, "x3": 2, "out": RESULT}


@cython.final
cdef class Partials:
    """For each operand, `t` times the partial derivative, or None for zero.

    After `t`, a rule names the values that it reads, and only those are saved: `out`, or the operands as
    `x1`, `x2` and `x3`, with `x` for `x1`. An operand that the rule is not for may be a Python number.
    """

    cdef tuple rules
    cdef list positions  # of what each rule reads

    def __cinit__(self, *rules):
        names = [rule.__code__.co_varnames[1 : rule.__code__.co_argcount] if rule else () for rule in rules]
        self.rules, self.positions = rules, [[_POSITIONS[name] for name in each] for each in names]

    def reads(self, wanted, count):
        return [read for position in wanted for read in <list>self.positions[position]]

    cdef scaled(self, t, position, operands, result):
        cdef list given = [t]
        for read in <list>self.positions[position]:
            given.append(result if read == RESULT else operands[read])
        return None if (rule := self.rules[position]) is None else rule(*given)

    def vjp(self, grad, wanted, operands, result, attrs):
        gradients = []
        for position in wanted:
            term, like = self.scaled(grad, position, operands, result), operands[position]
            if term is None:
                term = zeros_for(like)
            elif term.dtype is not like.dtype or term.place is not like.place or term.shape != like.shape:
                term = reduce_like(term, like)
            gradients.append(term)
        return gradients

    def jvp(self, op, tangents, operands, result, attrs):
        terms = [self.scaled(t, k, operands, result) for k, t in enumerate(tangents) if t is not None]
        return sum_like([term for term in terms if term is not None], result)
