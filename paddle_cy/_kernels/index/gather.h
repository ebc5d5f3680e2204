/* Gather and scatter by arrays of indices. Neither needs the GIL.
 *
 * `table` has outer axes (`axis` of them), then one axis for each of the `count` indices, then inner axes.
 * The indices have one shape and any integer dtypes; a negative one counts from the end. `dense` has the
 * outer axes, that shape, and the inner axes, and the table's dtype. Nothing is empty, and what is written
 * shares no byte with what is read. Both return 0 if an index is out of range. */
#ifndef PC_GATHER_H
#define PC_GATHER_H

#include "layout.h"

/* dense[...] = table[:, indices] */
int pc_gather(const pc_layout *dense, const pc_layout *table, const pc_layout *indices, int count, int axis);

/* table[:, indices] = dense, or += (not for 16-bit floats), in C order. Checks every index first. */
int pc_scatter(const pc_layout *table, const pc_layout *dense, const pc_layout *indices, int count, int axis,
               int add);

#endif
