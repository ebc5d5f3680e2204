"""Tensors as the chunks of a Dask array, on a cluster of two worker processes."""

import os

import numpy as np
import pytest

pytest.importorskip("distributed")

import dask.array as da
from distributed import Client, futures_of

import paddle_cy as pc
from examples.dask_cluster import describe, local_cluster
from tests.strategies import BFLOAT16, assert_same

CALLS = {
    "slice": lambda x: x[1::3, ::-1],
    "pick": lambda x: x[[7, 0, 3]],
    "mask": lambda x: x[x > 1],
    "transpose": lambda x: x.T,
    "reshape": lambda x: x.reshape(2, 4, 6),
    "rechunk": lambda x: x.rechunk((3, 5)),
    "concatenate": lambda x: da.concatenate([x, x[::-1]], axis=1),
    "stack": lambda x: da.stack([x, x]),
    "sum": lambda x: x.sum(axis=0),
    "total": lambda x: x.sum(),
    "mean": lambda x: x.mean(axis=0),
    "var": lambda x: x.var(axis=0),
    "max": lambda x: x.max(axis=1),
    "cumsum": lambda x: x.cumsum(axis=0),
    "multiply": lambda x: x * x[0] * 2,
    "matmul": lambda x: x @ x.T,
    "tensordot": lambda x: da.tensordot(x, x, (0, 0)),
    "where": lambda x: da.where(x > 1, x, -x),
}


@pytest.fixture(scope="module")
def client():
    with local_cluster() as cluster, Client(cluster, timeout=300) as client:
        yield client


@pytest.mark.parametrize("dtype", [np.dtype("float32"), BFLOAT16], ids=str)
@pytest.mark.parametrize("name", CALLS)
def test_chunks_stay_tensors(name, dtype, client):
    array = np.random.default_rng(0).integers(0, 4, (8, 6)).astype(np.float32)
    expected = CALLS[name](da.from_array(array, (4, 3))).compute(scheduler="sync")
    held = CALLS[name](da.from_array(pc.array(array, dtype), (4, 3))).persist()
    kinds, processes = zip(*client.gather(client.map(describe, futures_of(held))), strict=True)
    assert set(kinds) == {"Tensor"}
    assert os.getpid() not in processes
    assert_same(held.compute(), expected.astype(dtype) if expected.dtype == np.float32 else expected)


def test_argmax_goes_through_records_and_is_right(client):
    array = np.random.default_rng(0).permutation(48).reshape(8, 6)
    found = da.from_array(pc.array(array, BFLOAT16), (4, 3)).argmax(axis=1).compute()
    assert found.tolist() == array.argmax(axis=1).tolist()


def test_a_chunk_crosses_from_one_worker_to_the_other(client):
    first, second = client.nthreads()
    made = client.submit(pc.arange, 100_000, dtype=BFLOAT16, workers=[first])
    doubled = client.submit(lambda x: np.add(x, x, out=x.copy())[::-7], made, workers=[second])
    assert_same(doubled.result(), (2 * np.arange(100_000.0))[::-7].astype(BFLOAT16))
    assert set(client.who_has([made])[made.key]) == {first, second}
