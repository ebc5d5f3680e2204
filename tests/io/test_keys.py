"""A pickle's keys cannot make loading quadratic, and honest ones of any pattern load."""

import ctypes
import io
import itertools
import pickle

import numpy as np
import pytest

import paddle_cy as pc
from paddle_cy.io import _keys

COUNT = 3000
HONEST = {
    "dense": range(COUNT),
    "negative": range(0, -COUNT, -1),
    "descending": range(3 * COUNT, 0, -3),
    **{f"high bits {shift}": range(0, COUNT << shift, 1 << shift) for shift in (10, 32, 48, 64)},
    "fractions": [n / 4096 for n in range(COUNT)],
    "powers": [2.0**n for n in range(-1000, 1000)],
    "pairs": list(itertools.product(range(55), repeat=2)),
    "mixed": [*map(str, range(COUNT)), None, *np.arange(COUNT), "last"],
}


def load(content):
    return pc.load(io.BytesIO(content))


def crowding_keys(size):
    """Some fill a stretch of the order in which a dict tries its slots, and the rest land on that."""
    stretch = list(itertools.accumulate(range(size // 2), lambda slot, _: (5 * slot + 1) % size, initial=0))
    taken = set(stretch)

    def lands(key):
        slot = key % size
        while slot in taken and key:
            key >>= 5
            slot = (5 * slot + 1 + key) % size
        return slot in taken

    return stretch + list(itertools.islice(filter(lands, itertools.count(size)), size // 7))


@pytest.mark.parametrize("name", HONEST)
def test_honest_keys_load_in_their_order(name):
    state = {"dict": {key: index for index, key in enumerate(HONEST[name])}, "set": set(HONEST[name])}
    loaded = load(pickle.dumps(state, 4))
    assert loaded == state
    assert list(loaded["dict"]) == list(state["dict"])


@pytest.mark.parametrize("stride", [2**14, 2**24, 2.0**-22])
def test_many_evenly_spaced_keys_come_back(tmp_path, stride):
    state = {index * stride: None for index in range(40_000)}
    pc.save(state, tmp_path / "a.pdparams")
    assert list(pc.load(tmp_path / "a.pdparams")) == list(state)


@pytest.mark.parametrize("kind", [int, float, np.int64])
def test_keys_that_crowd_a_dict_are_refused(kind):
    keys = list(map(kind, crowding_keys(8192)))
    with pytest.raises(ValueError, match="keys that collide"):
        load(pickle.dumps(dict.fromkeys(keys), 4))
    assert len(load(pickle.dumps(dict.fromkeys(keys[:4096]), 4))) == 4096


def test_a_key_cannot_be_looked_up_again_and_again():
    with pytest.raises(ValueError, match="repeats a key"):
        load(b"\x80\x04}" + b"K\x01Ns" * 100 + b".")


@pytest.mark.parametrize("bits", [18, 40])
@pytest.mark.parametrize("count", [4, 5, 306, 307, 2000, 80_000])
def test_the_rehearsal_of_a_set_is_what_this_python_does(count, bits):
    keys = np.random.default_rng(0).choice(2**bits, count, replace=False).tolist()
    assert _keys.KeyChecker()._rehearse_set(keys) == list(set(keys))


@pytest.mark.parametrize("bits", [14, 40])
@pytest.mark.parametrize("count, size", [(171, 512), (341, 512), (342, 1024), (10_000, 16384)])
def test_the_rehearsal_of_a_dict_is_what_this_python_does(count, size, bits):
    """A dict does not show its slots, so they are read from its `ma_keys`."""
    keys = np.random.default_rng(0).choice(2**bits, count, replace=False).tolist()
    real = dict.fromkeys(keys)
    table = ctypes.c_void_p.from_address(id(real) + object.__basicsize__ + 16).value
    assert 1 << ctypes.c_uint8.from_address(table + 8).value == size
    slots = (ctypes.c_int16 * size).from_address(table + 32)
    assert _keys.KeyChecker()._table(keys, size, 0) == [keys[entry] for entry in slots if entry >= 0]


@pytest.mark.parametrize(
    "part", [b")" + b"\x94h\x00\x86" + b"q\x00h\x00\x86" * 100, b"K\x01"], ids=["tree", "int"]
)
def test_the_parts_of_a_split_array_are_named_by_strings(part):
    """Hashing a tuple visits what it shares once for each route."""
    table = b"}\x8c\x01w}\x8c\x06slices]" + part + b"ass"
    with pytest.raises(ValueError, match="out of place"):
        load(b"\x80\x04}K\x01Ns\x8c\x15UnpackBigParamInfor@@" + table + b"s.")
