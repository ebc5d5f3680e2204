/* Boolean masks. None of these needs the GIL.
 *
 * A mask is read once, into a scan: a bit for each element, and running counts. The rest works from the scan,
 * so a mask that changes meanwhile cannot disagree with the count that sized a buffer. */
#ifndef PC_MASK_H
#define PC_MASK_H

#include "layout.h"

typedef struct pc_scan pc_scan;

/* Scans `size` adjacent bytes into 8-aligned memory of pc_scan_bytes(size). Returns how many are non-zero. */
int64_t pc_scan_bytes(int64_t size);
int64_t pc_scan_mask(pc_scan *scan, const char *flags, int64_t size);

/* Fills a row of `coordinates` for each axis of the mask, with a column for each selected element. */
void pc_nonzero(int64_t *coordinates, const pc_scan *scan, int ndim, const int64_t *shape);

/* dense[...] = table[mask] for a C-ordered `dense`, and table[mask] = dense, for a mask over the table's
 * first `ndim` axes. Nothing is empty or overlaps. They return 0, with nothing done, unless the other axes
 * are one short run; then coordinates cost little beside the data, and pc_gather or pc_scatter serves. */
int pc_compress(const pc_layout *dense, const pc_layout *table, const pc_scan *scan, int ndim);
int pc_expand(const pc_layout *table, const pc_layout *dense, const pc_scan *scan, int ndim);

#endif
