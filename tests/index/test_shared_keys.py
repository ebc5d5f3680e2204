"""A list that another thread changes while it serves as a key, which takes a Python with no GIL."""

from concurrent.futures import ThreadPoolExecutor

import paddle_cy as pc


def test_a_list_is_read_as_it_was_at_one_moment():
    x, key = pc.arange(6), [0]

    def take_part(me):
        for turn in range(12000):
            if me % 2:
                key[:] = [turn % 6] * (1 + turn % 2 * 500)
            else:
                taken = x[key].tolist()
                assert len(taken) in (1, 501) and len(set(taken)) == 1

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(take_part, range(8)))
