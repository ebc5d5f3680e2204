/* Maps a workspace for each thread that asks. Pages that no kernel touches cost nothing. */
#define _GNU_SOURCE
#include "workspace.h"

#include <pthread.h>
#include <sys/mman.h>

static pthread_key_t key;
static int has_key;

static void unmap(void *workspace)
{
    munmap(workspace, sizeof(pc_workspace));
}

__attribute__((constructor)) static void prepare(void)
{
    has_key = pthread_key_create(&key, unmap) == 0;
}

pc_workspace *pc_get_workspace(void)
{
    void *workspace = has_key ? pthread_getspecific(key) : NULL;
    if (workspace || !has_key)
        return workspace;
    workspace = mmap(NULL, sizeof(pc_workspace), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (workspace == MAP_FAILED)
        return NULL;
    if (pthread_setspecific(key, workspace) != 0) {
        unmap(workspace);
        return NULL;
    }
    return workspace;
}
