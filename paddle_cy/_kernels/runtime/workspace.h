/* Each thread's scratch memory, for the stages that a small stack could not hold.
 *
 * Thread-local arrays would be simpler, but glibc aborts the process when it cannot allocate them. */
#ifndef PC_WORKSPACE_H
#define PC_WORKSPACE_H

#include <stdint.h>

/* The most that each kind of user may hold. They nest in this order, so that none finds the workspace full. */
enum { PC_PLANNING_ROOM = 448 << 10, PC_STAGE_ROOM = 1280 << 10, PC_TRANSPOSE_ROOM = 144 << 10 };

typedef struct {
    int64_t used;
    _Alignas(64) char bytes[PC_PLANNING_ROOM + PC_STAGE_ROOM + PC_TRANSPOSE_ROOM];
} pc_workspace;

/* The calling thread's, made on first use and freed when the thread ends. Null if memory has run out.
 * The pool gives no chunk to a worker without one, so a job only has to ask before it starts. */
pc_workspace *pc_get_workspace(void);

static inline void *pc_borrow(pc_workspace *workspace, int64_t bytes)
{
    char *block = workspace->bytes + workspace->used;
    workspace->used += (bytes + 63) & -64;
    return block;
}

/* Gives back a block, and all that were borrowed after it. */
static inline void pc_give_back(pc_workspace *workspace, void *block)
{
    workspace->used = (char *)block - workspace->bytes;
}

#endif
