/* Each thread's scratch memory, for the stages that a small stack could not hold.
 *
 * Thread-local arrays would be simpler, but glibc aborts the process when it cannot allocate them. */
#ifndef PC_WORKSPACE_H
#define PC_WORKSPACE_H

typedef struct {
    _Alignas(64) char arithmetic[132 << 10]; /* a map's or a reduction's; these copy, but never nest */
    _Alignas(64) char transpose[144 << 10];
} pc_workspace;

/* The calling thread's, made on first use and freed when the thread ends. Null if memory has run out.
 * The pool gives no chunk to a worker without one, so a job only has to ask before it starts. */
pc_workspace *pc_get_workspace(void);

#endif
