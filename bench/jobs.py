"""Whole jobs in plain NumPy, which every library runs from this text.

A job uses only its arguments, `np` and `bfloat16`, since `bench.dialects` rebinds those two for the peers.
"""

from typing import Any, TypeAlias

import numpy as np
from ml_dtypes import bfloat16

Operand: TypeAlias = Any  # an array of whichever library runs the job


def prepare_images(images: Operand, mean: Operand, std: Operand, margin: int) -> Operand:
    """Crop and mirror NHWC uint8 images, and normalise them to NCHW float16."""
    mirrored = images[:, margin:-margin, margin:-margin][:, :, ::-1]
    # Going to C order here and not at the end spares NumPy inner loops of three elements.
    chw = mirrored.transpose(0, 3, 1, 2).astype(np.float32, order="C")
    return ((chw / 255 - mean) / std).astype(np.float16)


def to_grey(image: Operand) -> Operand:
    """The luma of a uint8 RGB image."""
    red, green, blue = (image[..., channel].astype(np.float32) for channel in range(3))
    return (0.299 * red + 0.587 * green + 0.114 * blue).astype(np.uint8)


def halve(x: Operand) -> Operand:
    """The mean of each 2 by 2 block."""
    return (x[::2, ::2] + x[::2, 1::2] + x[1::2, ::2] + x[1::2, 1::2]) * 0.25


def band_ratio(bands: Operand) -> Operand:
    """The vegetation index of int16 pixels that hold red, green, blue and infrared."""
    red, infrared = bands[..., 0].astype(np.float32), bands[..., 3].astype(np.float32)
    return (infrared - red) / (infrared + red + 1)


def laplacian(u: Operand) -> Operand:
    """The five-point stencil."""
    return u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:] - 4 * u[1:-1, 1:-1]


def pre_emphasise(stereo: Operand) -> Operand:
    """Mix int16 frames down to mono in [-1, 1), and lift the high frequencies."""
    mono = (stereo[:, 0].astype(np.float32) + stereo[:, 1]) / 65536
    return mono[1:] - 0.97 * mono[:-1]


def dequantise(blocks: Operand, scales: Operand) -> Operand:
    """bfloat16 weights from blocks of int8, each with its own scale."""
    return (blocks.astype(np.float32) * scales[:, None]).astype(bfloat16)


def blend(a: Operand, b: Operand) -> Operand:
    """A weighted mean of two sets of bfloat16 weights, rounded once."""
    return (0.7 * a.astype(np.float32) + 0.3 * b.astype(np.float32)).astype(bfloat16)


def rotary_embedding(x: Operand, cos: Operand, sin: Operand) -> Operand:
    """Turn the two halves of each head by its position's angles."""
    half = x.shape[-1] // 2
    first, second = x[..., :half], x[..., half:]
    return np.concatenate([first * cos - second * sin, second * cos + first * sin], axis=-1)


def rms_norm(x: Operand, weight: Operand) -> Operand:
    """Each row over its root mean square, times a weight for each column."""
    return x / np.sqrt((x * x).mean(axis=-1, keepdims=True) + 1e-6) * weight


def softmax(x: Operand) -> Operand:
    """Each row as probabilities."""
    powers = np.exp(x - x.max(axis=-1, keepdims=True))
    return powers / powers.sum(axis=-1, keepdims=True)


def masked_sum(x: Operand, valid: Operand) -> Operand:
    """The sum of the valid elements, whatever the others hold."""
    return np.where(valid, x, 0).sum()


def pairwise_distances(points: Operand, centres: Operand) -> Operand:
    """From each point to each centre, by differences: the shortcut through matmul cancels for near pairs."""
    return np.sqrt(((points[:, None] - centres) ** 2).sum(axis=-1))


def patchify(images: Operand, side: int) -> Operand:
    """NCHW images as sequences of flat square patches."""
    count, channels, height, width = images.shape
    grid = images.reshape(count, channels, height // side, side, width // side, side)
    return grid.transpose(0, 2, 4, 1, 3, 5).reshape(count, -1, channels * side * side)
