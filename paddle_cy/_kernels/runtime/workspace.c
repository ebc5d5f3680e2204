/* Maps a workspace for each thread that asks. Pages that no kernel touches cost nothing. */
#include "workspace.h"

#include <stddef.h>

#include "system.h"

static pc_slot slot;
static int has_slot;

static void unmap(void *workspace)
{
    pc_unmap_pages(workspace, sizeof(pc_workspace));
}

__attribute__((constructor)) static void prepare(void)
{
    has_slot = pc_make_slot(&slot, unmap);
}

pc_workspace *pc_get_workspace(void)
{
    void *workspace = has_slot ? pc_read_slot(slot) : NULL;
    if (workspace || !has_slot)
        return workspace;
    workspace = pc_map_pages(sizeof(pc_workspace));
    if (workspace && !pc_write_slot(slot, workspace)) {
        unmap(workspace);
        return NULL;
    }
    return workspace;
}
