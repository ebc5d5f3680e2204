"""The decorator."""

cimport cython
from cpython.object cimport PyObject_Call

from paddle_cy._array._deferral cimport current_deferral, runs_numpy_code
from paddle_cy._array._storage cimport Storage
from paddle_cy._array._strided cimport Strided
from paddle_cy._fusion._boundary cimport Boundary
from paddle_cy._fusion._graph cimport Node, node_of
from paddle_cy._fusion._lock cimport take_turn
from paddle_cy._fusion._session cimport Session, open_session
from paddle_cy._fusion._watch cimport end_watch, take_back

import functools
import inspect
import sys
from types import FunctionType, MethodType

cdef str TWIN = "._by_value"


cdef inline int lend(list lent) except -1:
    cdef Storage storage
    _turn = take_turn()
    for storage in lent:
        storage.lent += 1
    return 0


cdef int leave(Session session, list lent) except -1:
    """Every step is taken, whichever fails."""
    cdef Storage storage
    failure = None
    _turn = take_turn()
    try:
        if session is not None:
            session.close()
    except BaseException as error:
        failure = error
    for storage in lent:
        try:
            take_back(storage)
        except BaseException as error:
            failure = error
    if session is not None:
        end_watch()
    if failure is not None:
        raise failure
    return 0


cdef object run(object function, tuple arguments, dict keywords, list lent, Session session):
    """It closes the session, which is None for a call within another."""
    lend(lent)
    try:
        return PyObject_Call(function, arguments, keywords)
    finally:
        leave(session, lent)


def call_fused(function, tuple tensors not None, *arguments):
    """For our own code, which wants no conversions and no errors but those of its ops.

    `tensors` count as a fused function's arguments do: they outlive the call, and nothing writes them unseen.
    """
    cdef Strided x
    cdef list lent = [x.storage for x in tensors if x is not None]
    return run(function, arguments, {}, lent, open_session(False) if current_deferral() is None else None)


def keep(tensors):
    """Has the next pass that computes one of these pending tensors store it too, to spare a later pass."""
    _turn = take_turn()
    for x in tensors:
        if isinstance(x, Strided) and (node := node_of(<Strided>x)) is not None:
            (<Node>node).is_wanted = True


cdef object look_up(object module, object qualname):
    found = sys.modules.get(module)
    for name in str(qualname).split("."):
        found = getattr(found, name, None)
    return found


@cython.final
@cython.internal
cdef class Fused:
    """A function under `fuse`. The plain one is its `__wrapped__`."""

    cdef object function, twin
    cdef dict __dict__
    cdef object __weakref__

    def __cinit__(self, function):
        self.function = function

    def __call__(self, *arguments, **keywords):
        cdef Boundary edge = Boundary.__new__(Boundary)
        edge.is_nested = runs_numpy_code()
        arguments = tuple([edge.bring_in(each, 0) for each in arguments])
        if keywords:
            keywords = {name: edge.bring_in(each, 0) for name, each in keywords.items()}
        cdef Session session = None if edge.is_nested else open_session(True)
        try:
            result = run(self.function, arguments, keywords, edge.lent, session)
        finally:
            if edge.has_arrays:
                edge.pass_on_changes()
        return edge.take_out(result, 0) if edge.has_arrays else result

    def __get__(self, instance, owner):
        """It binds if the plain callable would."""
        bind = getattr(type(self.function), "__get__", None)
        if instance is None or bind is None:
            return self
        is_method = getattr(bind(self.function, instance, owner), "__self__", None) is instance
        return MethodType(self, instance) if is_method else self

    def __repr__(self):
        return f"fuse({self.function!r})"

    @property
    def _by_value(self):
        """The plain function, under a name that leads to it."""
        if self.twin is None:
            plain = self.function
            twin = FunctionType(plain.__code__, plain.__globals__, closure=plain.__closure__)
            twin.__defaults__ = plain.__defaults__
            self.twin = functools.update_wrapper(twin, plain)
            del twin.__wrapped__
            twin.__kwdefaults__, twin.__qualname__ = plain.__kwdefaults__, plain.__qualname__ + TWIN
        return self.twin

    def __reduce__(self):
        module, qualname = vars(self).get("__module__"), vars(self).get("__qualname__")
        if look_up(module, qualname) is not self:
            return fuse, (self.function,)
        # cloudpickle sends a script's functions by value, and pickle by name. Each can take the twin.
        if module == "__main__" and isinstance(self.function, FunctionType):
            return fuse, (self._by_value,)
        return qualname

    def __copy__(self):
        return self

    def __deepcopy__(self, memo):
        return self


@cython.binding(True)
def fuse(function, /):
    """Decorator: runs a function of arrays in few passes over memory, with no temporaries between its ops.

    ndarrays come in as tensors on the same memory, and results leave as ndarrays. The Python code runs on
    every call, so branches, prints and new shapes need nothing.

    >>> @pc.fuse
    ... def brighten(image):
    ...     return (image[:, ::-1] * 1.5).clip(0, 255).astype(np.uint8)
    >>> brighten(np.array([[10, 200]], np.uint8))
    array([[255,  15]], dtype=uint8)
    """
    if isinstance(function, (staticmethod, classmethod)):
        return type(function)(fuse(function.__func__))
    if not callable(function):
        raise TypeError(f"fuse takes a function, got {type(function).__name__}")
    for is_kind in (inspect.isgeneratorfunction, inspect.iscoroutinefunction, inspect.isasyncgenfunction):
        if is_kind(function) or is_kind(type(function).__call__):
            raise TypeError(f"fuse cannot decorate {function!r}: its body would run after the call")
    if isinstance(function, FunctionType) and function.__qualname__.endswith(TWIN):
        owner = look_up(function.__module__, function.__qualname__.removesuffix(TWIN))
        if isinstance(owner, Fused) and (<Fused>owner).twin is function:
            return owner
    updated = ("__dict__",) if inspect.isfunction(function) else ()
    return functools.update_wrapper(Fused(function), function, updated=updated)
