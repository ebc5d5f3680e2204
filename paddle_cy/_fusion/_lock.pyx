"""On free-threaded Python, one lock does for the graph what the GIL does elsewhere. Passes run without it.

A critical section would not do: it lapses whenever its thread waits, which dropping a reference can make it.
"""

cimport cython

import os


cdef extern from "Python.h":
    """
    static _Thread_local int turns;
    #ifdef Py_GIL_DISABLED
    static PyMutex mutex;
    /* At exit the other threads have stopped for good, and one may have the lock. */
    #define lock() (Py_IsFinalizing() ? (void)0 : PyMutex_Lock(&mutex))
    #define unlock() (Py_IsFinalizing() ? (void)0 : PyMutex_Unlock(&mutex))
    #define forget_waiters() (mutex = (PyMutex){0}, lock())
    #else
    #define lock() ((void)0)
    #define unlock() ((void)0)
    #define forget_waiters() ((void)0)
    #endif
    """
    int turns  # that this thread is within
    void lock()
    void unlock()
    void forget_waiters()


cdef void begin_turn() noexcept:
    global turns
    if not turns:
        lock()
    turns += 1


cdef void end_turn() noexcept:
    global turns
    turns -= 1
    if not turns:
        unlock()


@cython.final
@cython.internal
cdef class Turn:
    def __cinit__(self):
        begin_turn()

    def __dealloc__(self):
        end_turn()


cdef object new_turn():
    return Turn.__new__(Turn)


cdef int leave() noexcept:
    global turns
    cdef int depth = turns
    if depth:
        unlock()
    turns = 0
    return depth


cdef void come_back(int depth) noexcept:
    global turns
    if depth:
        lock()
    turns = depth


if FREE_THREADED and hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=lambda: forget_waiters())
    os.register_at_fork(
        before=lambda: begin_turn(), after_in_parent=lambda: end_turn(), after_in_child=lambda: end_turn()
    )
