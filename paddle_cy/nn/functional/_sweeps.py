"""How windows move over images, and their elements as one tensor, in ops that run on every place."""

from __future__ import annotations

import operator
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from paddle_cy._tensor import Tensor
from paddle_cy.nn.functional._composite import Shape
from paddle_cy.ops.creation import zeros
from paddle_cy.ops.indexing import scatter_add
from paddle_cy.ops.rearrange import pad

_KERNEL_LIMIT = 1 << 15  # of a window, a step or a border, so that products of them fit the kernels' integers


class Sweep(NamedTuple):
    """How windows move along one axis of an image. The first four fields are the kernels' settings."""

    size: int
    step: int
    gap: int
    before: int
    after: int
    length: int
    steps: int

    @property
    def positions(self) -> Any:
        """In the padded axis, of each element of the kernel in each window."""
        return np.arange(self.size)[:, None] * self.gap + np.arange(self.steps) * self.step

    @property
    def reach(self) -> int:
        """From the start of the padding to the end of the last window."""
        return (self.steps - 1) * self.step + (self.size - 1) * self.gap + 1

    @property
    def overhang(self) -> int:
        """What the last window needs after the image, which with ceil_mode is more than `after`."""
        return max(self.reach - self.before - self.length, 0)

    @property
    def tiles(self) -> bool:
        """Whether the windows lie side by side within the image."""
        return not (self.before or self.overhang) and (self.step == self.size or self.steps == 1)

    def counts(self, exclusive: bool) -> Any:
        """How many elements of each window lie in the image, or in the image and its padding."""
        start, end = (self.before, 0) if exclusive else (0, self.after)
        positions = self.positions
        return ((positions >= start) & (positions < self.before + self.length + end)).sum(0)


@lru_cache(256)
def sweeps_of(
    shape: Shape,
    kernel: Shape,
    stride: Shape,
    padding: Any,
    dilation: Shape = (1, 1),
    ceil_mode: bool = False,
) -> tuple[Sweep, Sweep]:
    """For the rows and the columns."""
    if len(shape) != 4:
        raise ValueError(f"expected a batch of images with four axes, got shape {shape}")
    sweeps = []
    for axis, (length, size, step, gap) in enumerate(zip(shape[2:], kernel, stride, dilation, strict=True)):
        span = (size - 1) * gap + 1
        if padding == "SAME":
            total = max((length - 1) // step * step + span - length, 0)
            before, after = total // 2, total - total // 2
        else:
            before, after = padding[2 * axis : 2 * axis + 2]
        room = before + length + after - span
        steps = (room + (step - 1 if ceil_mode else 0)) // step + 1
        steps -= ceil_mode and (steps - 1) * step >= before + length
        if min(steps, size, length, step, gap, before + 1, after + 1) < 1:
            raise ValueError(
                f"a kernel of {kernel} does not fit images of {shape[2:]} with padding {padding}"
            )
        sweeps.append(Sweep(*map(operator.index, (size, step, gap, before, after, length, steps))))
    return sweeps[0], sweeps[1]


def settings_of(rows: Sweep, columns: Sweep) -> tuple[int, ...] | None:
    """What the kernels take, or None if they cannot."""
    settings = rows[:4] + columns[:4]
    return settings if max(settings) < _KERNEL_LIMIT else None


def _padded_sides(rows: Sweep, columns: Sweep) -> list[int]:
    return [each.before + each.length + each.overhang for each in (rows, columns)]


def _positions(rows: Sweep, columns: Sweep) -> Any:
    width = _padded_sides(rows, columns)[1]
    positions = rows.positions[:, None, :, None] * width + columns.positions[None, :, None, :]
    return positions.reshape(-1, rows.steps * columns.steps)


def windows_of(x: Tensor, rows: Sweep, columns: Sweep, fill: float) -> Tensor:
    """[channel, element of the kernel, window, image]. With the batch last, the gather moves whole runs."""
    borders = (0, 0), (rows.before, rows.overhang), (columns.before, columns.overhang), (0, 0)
    padded = x.transpose(1, 2, 3, 0)
    padded = pad(padded, borders, constant_values=fill) if any(map(any, borders)) else padded.copy()
    channels, height, width, batch = padded.shape
    return padded.reshape(channels, height * width, batch)[:, _positions(rows, columns)]


def sum_windows(windows: Tensor, rows: Sweep, columns: Sweep) -> Tensor:
    """The transpose of `windows_of`: images in which each element is the sum of its places in the windows."""
    (channels, _, _, batch), (height, width) = windows.shape, _padded_sides(rows, columns)
    blank = zeros((), windows.dtype, place=windows.place).broadcast_to((channels, height * width, batch))
    padded = scatter_add(blank, (slice(None), _positions(rows, columns)), windows)
    inside = [slice(each.before, each.before + each.length) for each in (rows, columns)]
    return padded.reshape(channels, height, width, batch)[:, *inside].transpose(3, 0, 1, 2).copy()


def as_images(values: Tensor, channels: int, rows: Sweep, columns: Sweep, batch: int) -> Tensor:
    """From a value for each channel, window and image, in that order."""
    return values.reshape(channels, rows.steps, columns.steps, batch).transpose(3, 0, 1, 2).copy()
