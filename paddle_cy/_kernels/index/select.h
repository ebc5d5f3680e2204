/* Choosing between two arrays, element by element. It does not need the GIL. */
#ifndef PC_SELECT_H
#define PC_SELECT_H

#include "layout.h"

/* dst[...] = condition ? x : y. The shapes are equal and not empty, and `x` and `y` have the dtype of `dst`,
 * which is C-ordered and shares no byte with the others. */
void pc_select(const pc_layout *dst, const pc_layout *condition, const pc_layout *x, const pc_layout *y);

#endif
