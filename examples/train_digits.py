"""Trains a small CNN on scikit-learn's handwritten digits, in float32 and under bfloat16 autocast.

    python examples/train_digits.py --plot loss.png

A quarter of the images are held out, and the accuracy is measured on those.
"""

from __future__ import annotations

import argparse
import sys
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure
from rich.progress import Progress
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split
from threadpoolctl import threadpool_limits

import paddle_cy as pc
from paddle_cy import nn

BATCH = 32
PRECISIONS = ("float32", "bfloat16")


class Digits(NamedTuple):
    images: pc.Tensor
    labels: pc.Tensor


def load(seed: int) -> tuple[Digits, Digits]:
    """The training set and the held-out one."""
    pixels, labels = load_digits(return_X_y=True)
    images, labels = pc.to_tensor(pixels / 16, "float32").reshape(-1, 1, 8, 8), pc.to_tensor(labels, "int64")
    training, held_out = train_test_split(np.arange(len(labels)), random_state=seed, stratify=labels.numpy())
    return Digits(images[training], labels[training]), Digits(images[held_out], labels[held_out])


def make_model() -> nn.Layer:
    return nn.Sequential(
        nn.Conv2D(1, 16, 3, padding=1),
        nn.ReLU(),
        nn.Conv2D(16, 32, 3, padding=1),
        nn.ReLU(),
        nn.MaxPool2D(2),
        nn.Flatten(),
        nn.Linear(32 * 4 * 4, 10),
    )


def train(model: nn.Layer, data: Digits, precision: str, epochs: int, seed: int) -> list[float]:
    """The mean loss of each epoch. bfloat16 has float32's range, so it needs no GradScaler."""
    optimizer = pc.optimizer.Adam(parameters=model.parameters())
    rng, losses = np.random.default_rng(seed), []
    # These products are too small to gain from BLAS's threads, which stall whenever a core is busy.
    with threadpool_limits(1, "blas"), Progress() as progress:
        task = progress.add_task(precision, total=epochs * len(data.labels))
        for epoch in range(epochs):
            optimizer.set_lr(0.01 * (1 - epoch / epochs))
            order, total = rng.permutation(len(data.labels)), 0.0
            for batch in np.split(order, range(BATCH, len(order), BATCH)):
                with pc.amp.auto_cast(precision == "bfloat16", dtype="bfloat16"):
                    loss = nn.functional.cross_entropy(model(data.images[batch]), data.labels[batch])
                loss.backward()
                optimizer.step()
                optimizer.clear_grad()
                total += loss.item() * len(batch)
                progress.advance(task, len(batch))
            losses.append(total / len(order))
            progress.update(task, description=f"{precision}, loss {losses[-1]:.4f}")
    return losses


def accuracy(model: nn.Layer, data: Digits, precision: str) -> float:
    with pc.no_grad(), pc.amp.auto_cast(precision == "bfloat16", dtype="bfloat16"):
        guesses = model.eval()(data.images).argmax(1)
    return float((guesses == data.labels).mean())


def plot(curves: dict[str, list[float]], path: Path) -> None:
    figure = Figure(figsize=(6, 4), layout="constrained")
    axes = figure.subplots()
    for precision, losses in curves.items():
        axes.semilogy(range(1, len(losses) + 1), losses, marker="o", label=precision)
    axes.set(xlabel="epoch", ylabel="training loss", title="A small CNN on the digits")
    axes.legend()
    figure.savefig(path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--precision", choices=PRECISIONS, help="train in this one only")
    parser.add_argument("--epochs", type=int, default=12, help="passes over the data (default: 12)")
    parser.add_argument("--seed", type=int, default=0, help="for the split and the weights (default: 0)")
    parser.add_argument("--plot", type=Path, default="digits_loss.png", help="(default: digits_loss.png)")
    arguments = parser.parse_args()
    if arguments.epochs < 1 or arguments.seed < 0:
        parser.error("--epochs must be positive, and --seed cannot be negative")
    (training, held_out), curves = load(arguments.seed), {}
    for precision in [arguments.precision] if arguments.precision else PRECISIONS:
        pc.seed(arguments.seed)
        model, start = make_model(), time.perf_counter()
        curves[precision] = train(model, training, precision, arguments.epochs, arguments.seed)
        seconds = time.perf_counter() - start
        print(f"{precision}: {accuracy(model, held_out, precision):.1%} held-out accuracy in {seconds:.1f} s")
    try:
        plot(curves, arguments.plot)
    except (OSError, ValueError) as error:
        sys.exit(f"error: {error}")
    print(f"The losses are plotted in {arguments.plot}")


if __name__ == "__main__":
    main()
