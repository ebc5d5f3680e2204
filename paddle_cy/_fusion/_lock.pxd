from paddle_cy._array._sharing cimport FREE_THREADED


cdef object new_turn()
cdef int leave() noexcept
cdef void come_back(int depth) noexcept


cdef inline object take_turn():
    """Holds the lock for as long as the result lives: keep it in a local variable."""
    return new_turn() if FREE_THREADED else None


cdef inline int pause() noexcept:
    """Lets other threads have their turns, as releasing the GIL does. Give the result to `resume`."""
    return leave() if FREE_THREADED else 0


cdef inline void resume(int depth) noexcept:
    if FREE_THREADED:
        come_back(depth)
