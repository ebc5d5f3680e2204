"""What NumPy's routines may not be trusted with: a strided destination, and an array that they read twice."""

import numpy as np
import pytest

import paddle_cy as pc
from tests.strategies import assert_same

SIZE = 5000
WRITES = {
    "choose": lambda x, out: (x % 2).choose([1, 2], out=out, mode="clip"),
    "choose wrapping": lambda x, out: np.choose(x, [1, 2, 3], out, "wrap"),
    "compress": lambda x, out: np.compress(x >= 0, x, out=out),
    "dot": lambda x, out: np.matmul(x[:, None], x[1:2], out=out),
    "median": lambda x, out: np.nanmax(x[None], 0, out),
    "gcd": lambda x, out: np.gcd(x, 6, out=out, where=x > 9),
    "negative": lambda x, out: np.negative(x, out=out, casting="unsafe"),
    "power": lambda x, out: np.power(x, x % 3, out=out),
    "accumulate": lambda x, out: np.maximum.accumulate(x, out=out),
    "reduceat": lambda x, out: np.add.reduceat(x, x, out=out),
    "at": lambda x, out: np.negative.at(out, x[::3]),
    "put": lambda x, out: np.put(out, x[::3], x),
    "putmask": lambda x, out: np.putmask(out, x % 2 > 0, x),
    "place": lambda x, out: np.place(out, x % 2 > 0, x),
    "put_along_axis": lambda x, out: np.put_along_axis(out, x[::3], 7, 0),
}


@pytest.mark.parametrize("kind", [pc.from_numpy, np.asarray])
@pytest.mark.parametrize("step", [-1, 2, -8])
@pytest.mark.parametrize("name", WRITES)
def test_a_strided_destination_gets_what_a_packed_one_does(name, step, kind):
    memory, expected = np.full((2, SIZE * abs(step)), -5)
    WRITES[name](np.arange(SIZE), packed := np.full(SIZE, -5))
    expected[::step] = packed
    out = kind(memory)[::step]
    result = WRITES[name](pc.arange(SIZE), out)
    assert result is None or result is out
    assert_same(pc.from_numpy(memory), expected)


def test_sizes_and_indices_are_read_once(run_python):
    run_python("""
import sys, threading, time
import numpy as np, paddle_cy as pc

x, counts, places = pc.ones(20_000), pc.zeros(20_000, "i8"), pc.zeros(20_000, "i8")
mask, done = pc.zeros(20_000, bool), threading.Event()

class Foreign:
    def __array__(self, dtype=None, copy=None):
        return counts.numpy()

def scribble():
    while not done.is_set():
        for count, place in ((0, 0), (50, 1 << 28)):
            counts.numpy()[...], places.numpy()[...], mask.numpy()[...] = count, place, count

sys.setswitchinterval(1e-4)
threading.Thread(target=scribble, daemon=True).start()
for call in (
    lambda: pc.repeat(x, counts),
    lambda: pc.repeat(x[:, None].broadcast_to((20_000, 8)), counts, 0),
    lambda: np.bincount(counts),
    lambda: np.bincount(counts, x.astype("f2")),
    lambda: np.add.reduceat(x, places),
    lambda: np.add.at(x, places, 1),
    lambda: np.bincount(Foreign(), x),
    lambda: x.flat[mask],
    lambda: x.flat[mask.numpy(),],
    lambda: np.piecewise(x, mask[None], [abs]),
    lambda: np.flatnonzero(counts),
    lambda: np.argsort(counts),
    lambda: np.argpartition(counts, 5),
):
    end = time.monotonic() + 0.15
    while time.monotonic() < end:
        try:
            call()
        except IndexError:
            pass
done.set()
""")
