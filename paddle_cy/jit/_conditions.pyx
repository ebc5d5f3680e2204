"""The conditions under which a trace holds. Checking them in Python would cost more than a small replay."""

cimport cython

from paddle_cy._array._layout cimport same_shape
from paddle_cy._array._strided cimport Strided

from paddle_cy._array import _movement, _views
from paddle_cy._place import CPU
from paddle_cy._registry import observers
from paddle_cy.tracer.account import Follower
from paddle_cy.tracer.tape import needs_gradient


@cython.final
cdef class Members:
    """Where each sublayer, tensor or None of some layers is, and how many attributes each layer has."""

    cdef readonly list layers, state
    cdef list attributes, sizes, places

    def __init__(self, list layers, list state):
        known = set(map(id, (*layers, *state, None)))
        self.layers, self.state, self.attributes = layers, state, [vars(layer) for layer in layers]
        self.sizes = [len(each) for each in self.attributes]
        self.places = [(its, name, x) for its in self.attributes for name, x in its.items() if id(x) in known]

    cpdef bint are_unchanged(self) except -1:
        for k in range(len(self.sizes)):
            if len(<dict>self.attributes[k]) != <Py_ssize_t>self.sizes[k]:
                return False
        for place in self.places:
            if (<dict>(<tuple>place)[0]).get((<tuple>place)[1]) is not (<tuple>place)[2]:
                return False
        return True


@cython.final
cdef class Conditions:
    """The members, their modes and dtypes, and the inputs' shapes, dtypes and places, as they are now.

    `constants` are weak references to tensors that must get no gradient, tangent or outer variable.
    """

    cdef Members members
    cdef list modes, dtypes, inputs, places, constants

    def __init__(self, Members members not None, list inputs not None, constants):
        self.members, self.modes = members, [layer.training for layer in members.layers]
        self.dtypes = [(<Strided?>each).layout.dtype for each in members.state]
        self.inputs = [_views.broadcast_to(_movement.empty((), x.dtype, CPU), x.shape) for x in inputs]
        self.places = [x.place for x in inputs]
        self.constants = [ref for ref in constants if (its := ref()) is not None and not needs_gradient(its)]

    cpdef bint are_constants_frozen(self) except -1:
        for reference in self.constants:
            if (x := reference()) is None:
                continue
            if needs_gradient(x):
                return False
            for each in observers.get():
                if isinstance(each, Follower) and each.follows(x):
                    return False
        return True

    def hold_for(self, inputs):
        """Whether they still hold, and `inputs` is a list of such tensors."""
        cdef Strided x, like
        if type(inputs) is not list or len(<list>inputs) != len(self.inputs):
            return False
        for k in range(len(self.inputs)):
            if not isinstance((<list>inputs)[k], Strided):
                return False
            x, like = <Strided>(<list>inputs)[k], <Strided>self.inputs[k]
            if x.layout.dtype != like.layout.dtype or x.storage.place is not self.places[k]:
                return False
            if not same_shape(&x.layout, &like.layout):
                return False
        for k in range(len(self.modes)):
            if self.members.layers[k].training is not self.modes[k]:
                return False
        for k in range(len(self.dtypes)):
            if (<Strided>self.members.state[k]).layout.dtype != <int>self.dtypes[k]:
                return False
        return self.members.are_unchanged() and self.are_constants_frozen()
