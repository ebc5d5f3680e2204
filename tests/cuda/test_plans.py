"""A launch is planned once for each signature, and its replays see other memory and other numbers."""

import numpy as np
import pytest

import paddle_cy as pc
from paddle_cy.cuda import _launch
from tests.strategies import assert_same, sample

pytestmark = pytest.mark.cuda

WORK = [
    lambda a, b, n: a * b + n,
    lambda a, b, n: np.where(a > n, b, n),
    lambda a, b, n: a[:, ::2].copy(),
    lambda a, b, n: a.astype("float16"),
    lambda a, b, n: a.max(0),
    lambda a, b, n: a @ b.T,
    lambda a, b, n: a[[2, 0]],
    lambda a, b, n: np.concatenate([a, b[:0], b[::-1]]),
]


@pytest.mark.parametrize("work", WORK)
def test_a_replay_plans_nothing_and_reads_its_own_operands(work, fresh_plans, monkeypatch):
    a, b = sample((3, 4), "float32") % 9, sample((3, 4), "float32", 1) % 9
    first, second = pc.asarray(a, place="gpu"), pc.asarray(b, place="gpu")
    assert_same(work(first, first, 2.0), work(a, a, 2.0))
    monkeypatch.setattr(_launch, "_load", None)
    assert_same(work(second, first, 5.0), work(b, a, 5.0))


def test_alignment_strides_and_devices_tell_signatures_apart(second_gpu):
    array = sample(200, "uint8")
    for place in ("gpu", second_gpu):
        x = pc.asarray(array, place=place)
        for start in (0, 1, 4, 16):
            for cut in (np.s_[:, :16], np.s_[:, ::2]):
                rows = np.s_[start : start + 128]
                assert_same(x[rows].reshape(4, 32)[cut].copy(), array[rows].reshape(4, 32)[cut])


def test_overlap_is_looked_at_in_every_call():
    x, y = pc.arange(600, place="gpu"), pc.arange(600, place="gpu")
    x[2:] += y[:-2]
    y[2:] += y[:-2]
    assert x.tolist() == y.tolist() == [0, 1, *range(2, 1198, 2)]


def test_more_signatures_than_are_kept_hold_no_memory(counters):
    x, before = pc.zeros(5000, "uint8", place="gpu"), pc.cuda.memory_stats()["allocated_bytes"]
    counters.drops_launches = 1
    for length in range(2, 4500):
        x[:length:2].copy()
    counters.drops_launches = 0
    assert pc.cuda.memory_stats()["allocated_bytes"] == before
    assert x[:6:2].copy().tolist() == [0, 0, 0]
