/* Moving elements between strided layouts, casting on the way. None of these needs the GIL or can fail. */
#ifndef PC_MOVE_H
#define PC_MOVE_H

#include "layout.h"

/* dst[...] = src. The shapes are equal (a broadcast source has zero strides), and no element of one
 * shares a byte with an element of the other. */
void pc_copy(const pc_layout *dst, const pc_layout *src);

/* dst[...] = the `count` pieces joined along `axis`. Each piece has dst's shape on every other axis,
 * and any dtype and strides; none shares a byte with dst. */
void pc_concat(const pc_layout *dst, const pc_layout *pieces, int64_t count, int axis);

#endif
