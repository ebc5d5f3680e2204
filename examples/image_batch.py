"""Takes uint8 HWC images through a random crop, a flip and normalisation into a float16 BGR NCHW batch.

    python examples/image_batch.py cat.jpg dog.png --size 224 --output batch.npy

With no files it makes up eight images. `torch.from_dlpack(batch)` would hand the batch on without a copy.
"""

from __future__ import annotations

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps

import paddle_cy as pc

MEAN = np.array([0.485, 0.456, 0.406], np.float32)  # ImageNet's, for red, green and blue
STD = np.array([0.229, 0.224, 0.225], np.float32)


class Crop(NamedTuple):
    top: int
    left: int
    flip: bool


def read_image(path: Path) -> NDArray[Any]:
    with Image.open(path) as image:
        return np.asarray(ImageOps.exif_transpose(image).convert("RGB"))


def random_crop(image: NDArray[Any], size: int, rng: np.random.Generator) -> Crop:
    height, width, _ = image.shape
    if not 0 < size <= min(height, width):
        raise ValueError(f"cannot crop {size}x{size} pixels from an image of {width}x{height}")
    top, left, flip = rng.integers([height - size + 1, width - size + 1, 2]).tolist()
    return Crop(top, left, bool(flip))


@pc.fuse
def make_batch(images: Sequence[NDArray[Any]], crops: Sequence[Crop], size: int) -> NDArray[Any]:
    """Plain NumPy code. Under `fuse`, each pixel goes from its image to the batch with no stop between."""
    planes = []
    for image, (top, left, flip) in zip(images, crops, strict=True):
        view = image[top : top + size, left : left + size]
        if flip:
            view = view[:, ::-1]
        normalised = (view.astype(np.float32) / 255 - MEAN) / STD
        planes.append(normalised[..., ::-1].transpose(2, 0, 1).astype(np.float16))
    return np.stack(planes)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("images", nargs="*", type=Path, help="image files")
    parser.add_argument("--size", type=int, default=224, help="the crop's side in pixels (default: 224)")
    parser.add_argument("--seed", type=int, default=0, help="for the crops and flips (default: 0)")
    parser.add_argument("--output", type=Path, help="where to save the batch")
    arguments = parser.parse_args()
    try:
        rng = np.random.default_rng(arguments.seed)
        images = [read_image(path) for path in arguments.images]
        images = images or list(rng.integers(0, 256, (8, 256, 320, 3), np.uint8))
        crops = [random_crop(image, arguments.size, rng) for image in images]
        batch = make_batch(images, crops, arguments.size)
        if arguments.output:
            pc.save(pc.from_numpy(batch), arguments.output)
    except (OSError, ValueError) as error:
        sys.exit(f"error: {error}")
    print(f"{batch.dtype} batch of shape {batch.shape}")


if __name__ == "__main__":
    main()
