/* Tells ThreadSanitizer of the ordering that an interpreter built without it provides.
 *
 * The extensions are linked with --wrap for each function that is wrapped here. */
#include <Python.h>
#include <sanitizer/tsan_interface.h>

#define WRAP(name, parameters, arguments, before, after)                                                     \
    void __real_##name parameters;                                                                           \
    void __wrap_##name parameters                                                                            \
    {                                                                                                        \
        before;                                                                                              \
        __real_##name arguments;                                                                             \
        after;                                                                                               \
    }

WRAP(PyMutex_Lock, (PyMutex *m), (m), , __tsan_acquire(m))
WRAP(PyMutex_Unlock, (PyMutex *m), (m), __tsan_release(m), )
WRAP(PyCriticalSection_Begin, (PyCriticalSection *c, PyObject *o), (c, o), , __tsan_acquire(&o->ob_mutex))
WRAP(PyCriticalSection_End, (PyCriticalSection *c), (c), if (c->_cs_mutex) __tsan_release(c->_cs_mutex), )
/* Whoever frees an object comes after all who have let go of it. */
WRAP(_Py_DecRefShared, (PyObject *o), (o), (__tsan_release(o), Py_REFCNT(o) == 1 ? __tsan_acquire(o) : (void)0), )
WRAP(_Py_MergeZeroLocalRefcount, (PyObject *o), (o), (__tsan_release(o), __tsan_acquire(o)), )

/* Whoever finds an object in a dict comes after the thread that put it there. */
#define WRAP_INT(name, parameters, arguments, before, after)                                                 \
    int __real_##name parameters;                                                                            \
    int __wrap_##name parameters                                                                             \
    {                                                                                                        \
        before;                                                                                              \
        int status = __real_##name arguments;                                                                \
        after;                                                                                               \
        return status;                                                                                       \
    }

WRAP_INT(PyDict_SetDefaultRef, (void *d, void *key, void *o, void **found), (d, key, o, found), __tsan_release(o), )
WRAP_INT(PyDict_GetItemRef, (void *d, void *key, void **found), (d, key, found), , if (status > 0) __tsan_acquire(*found))

/* The last reference may be dropped by the interpreter itself. */
static int seen_end(PyObject *object, PyRefTracerEvent event, void *unused)
{
    if (event == PyRefTracer_DESTROY)
        __tsan_acquire(object);
    return 0;
}

/* Python's allocator hands memory that one thread has freed to another. */
static PyMemAllocatorEx allocators[2];

static void *received(void *block)
{
    if (block)
        __tsan_acquire(block);
    return block;
}

static void *seen_malloc(void *context, size_t size)
{
    PyMemAllocatorEx *real = context;
    return received(real->malloc(real->ctx, size));
}

static void *seen_calloc(void *context, size_t count, size_t size)
{
    PyMemAllocatorEx *real = context;
    return received(real->calloc(real->ctx, count, size));
}

static void *seen_realloc(void *context, void *block, size_t size)
{
    PyMemAllocatorEx *real = context;
    return received(real->realloc(real->ctx, block, size));
}

static void seen_free(void *context, void *block)
{
    PyMemAllocatorEx *real = context;
    if (block)
        __tsan_release(block);
    real->free(real->ctx, block);
}

void watch_allocators(void)
{
    PyRefTracer_SetTracer(seen_end, NULL);
    for (int k = 0; k < 2; k++) {
        PyMemAllocatorDomain domain = k ? PYMEM_DOMAIN_OBJ : PYMEM_DOMAIN_MEM;
        PyMem_GetAllocator(domain, &allocators[k]);
        PyMem_SetAllocator(domain, &(PyMemAllocatorEx){&allocators[k], seen_malloc, seen_calloc, seen_realloc, seen_free});
    }
}
