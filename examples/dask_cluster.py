"""Spreads a tensor over a Dask cluster of two local processes, where its chunks stay tensors throughout.

    python examples/dask_cluster.py --rows 4096 --dtype bfloat16

It needs `pip install "dask[array,distributed]"`.
"""

from __future__ import annotations

import argparse
import os
from typing import Any

import dask.array as da
import numpy as np
from distributed import Client, LocalCluster, futures_of

import paddle_cy as pc

COLUMNS = 256


def local_cluster() -> Any:
    """Two worker processes that listen on the loopback interface only."""
    return LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=None,
        # Without a dashboard the scheduler still serves its health routes, by default on a fixed port.
        scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
    )


def describe(chunk: object) -> tuple[str, int]:
    """Runs on the worker that holds the chunk."""
    return type(chunk).__name__, os.getpid()


@pc.fuse
def rms_norm(chunk: Any) -> Any:
    """One visit to each row. It travels to the workers as any function of a script does."""
    return chunk / np.sqrt((chunk * chunk).mean(axis=1, keepdims=True) + 1e-6)


def steps(x: Any, weights: pc.Tensor) -> dict[str, Any]:
    return {
        "slice": x[::2, ::-1],
        "rechunk": x.rechunk((-1, COLUMNS // 4)),
        "concatenate": da.concatenate([x, x[::-1]], axis=1),
        "multiply": x * weights[:, 0],
        "matmul": x @ weights,
        "sum": x.sum(axis=0),
        "max": x.max(axis=1),
        "fused": x.map_blocks(rms_norm, dtype=x.dtype),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--rows", type=int, default=4096, help="the tensor's length (default: 4096)")
    parser.add_argument("--dtype", default="float32", choices=["float16", "bfloat16", "float32", "float64"])
    arguments = parser.parse_args()
    if arguments.rows < 8:
        parser.error(f"--rows must be at least 8, got {arguments.rows}")

    # Lets a Dask array and a plain tensor meet in one expression, as in `x @ weights`.
    da.register_chunk_type(pc.Tensor)
    data = pc.randn((arguments.rows, COLUMNS)).astype(arguments.dtype)
    weights = pc.randn((COLUMNS, 8)).astype(arguments.dtype)
    with local_cluster() as cluster, Client(cluster) as client:
        x = da.from_array(data, chunks=(arguments.rows // 8, COLUMNS))
        for name, lazy in steps(x, weights).items():
            held = lazy.persist()
            kinds, workers = zip(*client.gather(client.map(describe, futures_of(held))), strict=True)
            result = held.compute()
            print(
                f"{name:12}{len(kinds):3} chunks of {'/'.join(set(kinds))} in {len(set(workers))} processes"
                f" -> {type(result).__name__} {result.dtype} {result.shape}"
            )


if __name__ == "__main__":
    main()
