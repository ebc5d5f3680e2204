"""Under `fuse`, a chain on a device is one kernel, and gives what its ops give one by one."""

import types

import numpy as np
import pytest

import paddle_cy as pc
from bench import jobs
from tests.fusion import programs
from tests.strategies import assert_same, sample

pytestmark = pytest.mark.cuda


def on_gpu(shape, dtype="float32", seed=0):
    return pc.asarray(sample(shape, dtype, seed), place="gpu")


def on_cpu(arguments):
    return [each.cpu() if isinstance(each, pc.Tensor) else each for each in arguments]


def floats(*shapes):
    return [on_gpu(shape, seed=seed) % 8 + 1 for seed, shape in enumerate(shapes)]


JOBS = [
    (jobs.prepare_images, lambda n: [on_gpu((2, n, n + 3, 3), "uint8"), *floats((3, 1, 1), (3, 1, 1)), 1], 1),
    (jobs.to_grey, lambda n: [on_gpu((n, 5, 3), "uint8")], 1),
    (jobs.laplacian, lambda n: [on_gpu((n, n + 1), "float64")], 1),
    (jobs.pre_emphasise, lambda n: [on_gpu((n, 2), "int16")], 1),
    (jobs.blend, lambda n: [on_gpu((3, n), "bfloat16"), on_gpu((3, n), "bfloat16", 1)], 1),
    (jobs.rotary_embedding, lambda n: floats((2, 3, 2 * n), (3, n), (3, n)), 1),
    (jobs.masked_sum, lambda n: [*floats((n, 7)), on_gpu((n, 7), "bool")], 1),
    (jobs.rms_norm, lambda n: floats((5, n), (n,)), 2),
    (jobs.pairwise_distances, lambda n: floats((n, 6), (3, 6)), 2),
]


@pytest.mark.parametrize(("job", "make", "launches"), JOBS, ids=[job[0].__name__ for job in JOBS])
def test_a_job_has_the_cpus_bits(job, make, launches):
    for side in (8, 13):
        arguments = make(side)
        assert_same(pc.fuse(job)(*arguments), job(*on_cpu(arguments)).numpy())


@pytest.mark.parametrize(("job", "make", "launches"), JOBS, ids=[job[0].__name__ for job in JOBS])
def test_a_job_takes_a_launch_for_each_chain_and_a_new_shape_compiles_nothing(counting, job, make, launches):
    first, second = make(8), make(13)
    pc.fuse(job)(*first)
    with counting() as used:
        pc.fuse(job)(*second)
    assert (used.launches, used.local_moves, used.modules, used.waits) == (launches, 0, 0, 0)


def test_a_long_reduction_finishes_in_its_own_kernel(counting):
    total, x = pc.fuse(lambda x, axis: (x * 3 - 1).sum(axis)), on_gpu((700, 301), "int32")
    total(x[:2, :3], None)
    with counting() as used:
        found = [total(x, axis) for axis in (None, 0, 1)]
    assert (used.launches, used.modules) == (2 + 2 + 1, 0)
    for result, axis in zip(found, (None, 0, 1), strict=True):
        assert_same(result, (x.numpy() * 3 - 1).sum(axis))


def test_integers_wrap_within_a_chain():
    def wrapped(x, y):
        signs = (x + y > x) * 1 + (x - y < x) * 2 + (-x < 0) * 4 + (abs(x) < 0) * 8
        return signs + (np.square(x) >> 33) + x * y // y

    x = np.array([2**63 - 1, -(2**63), 3037000500, 5, -7, 2**62, -(2**62) - 5, 2**63 - 9])
    given = [pc.asarray(each, place="gpu") for each in (x, np.roll(x, 3))]
    assert_same(pc.fuse(wrapped)(*given), wrapped(x, np.roll(x, 3)))
    assert_same(given[0][::2].sum(), x[::2].sum())
    assert_same(given[0][2:].prod(), x[2:].prod())


def test_temporaries_take_no_memory():
    x = on_gpu((50, 50))
    before = pc.cuda.memory_stats()
    result = pc.fuse(lambda x: (x * 2 + 1) * x - 3)(x)
    assert pc.cuda.memory_stats()["allocations"] == before["allocations"] + 1
    del result
    assert pc.cuda.memory_stats()["allocated_bytes"] == before["allocated_bytes"]


def through_another_library(x):
    described = types.SimpleNamespace(__cuda_array_interface__=x.__cuda_array_interface__)
    pc.asarray(described)[...] = 0


WRITES = {
    "fill": lambda x: x.__setitem__(..., 0),
    "upload": lambda x: x.__setitem__(..., np.zeros(6, "float32")),
    "copy": lambda x: x.__setitem__(..., pc.zeros(6, "float32", place="gpu")),
    "in place": lambda x: x.__imul__(0),
    "scatter": lambda x: x.__setitem__([0, 1, 2, 3, 4, 5], 0),
    "mask": lambda x: x.__setitem__(np.ones(6, bool), 0),
    "concat": lambda x: pc.concat([pc.zeros(3, "float32", place="gpu")] * 2, out=x),
    "export": through_another_library,
}


@pytest.mark.parametrize("write", WRITES.values(), ids=WRITES)
def test_a_result_holds_what_its_inputs_had_at_its_line(write):
    @pc.fuse
    def function(x):
        early = x * 2 + 1
        write(x)
        return early, x * 2 + 1

    early, late = function(pc.arange(6, dtype="float32", place="gpu"))
    assert (early.tolist(), late.tolist()) == ([1, 3, 5, 7, 9, 11], [1] * 6)


def test_a_chain_of_more_operands_than_a_kernel_takes_is_cut():
    rows = on_gpu((70, 5), "int64") % 9
    for ending in (lambda total: total, pc.sum):
        assert_same(pc.fuse(lambda rows, end: end(sum(rows)))(rows, ending), ending(sum(rows.cpu())).numpy())


def test_chains_on_several_places_stay_apart(second_gpu):
    given = [pc.arange(4, place=place) for place in ("cpu", "gpu", second_gpu)]
    results = pc.fuse(lambda given: [x * 2 + 1 for x in given])(given)
    assert [(x.place, x.tolist()) for x in results] == [(x.place, [1, 3, 5, 7]) for x in given]
    with pytest.raises(ValueError, match="cannot mix"):
        pc.fuse(lambda a, b: a * 2 + b * 2)(*given[1:])


def test_fusing_can_be_turned_off(counting, monkeypatch):
    monkeypatch.setenv("PADDLE_CY_FUSE", "off")
    x = on_gpu(4)
    with counting() as used:
        pc.fuse(lambda x: x * 2 + 1)(x)
    assert used.launches == 2


def run_program(seed, fused):
    arrays, outside = programs.make_arguments(seed, 2000)
    arguments = [pc.asarray(each.real, place="gpu") for each in arrays]
    program = programs.Program(seed, outside)
    try:
        results = (pc.fuse(program) if fused else program)(*arguments)
    except NotImplementedError:  # complex arithmetic
        results = []
    return program.trace, [*(each.numpy() for each in (*results, *arguments)), *program.seen]


@pytest.mark.parametrize("seeds", [range(20), pytest.param(range(20, 300), marks=pytest.mark.slow)], ids=str)
def test_fusing_a_random_function_changes_nothing(seeds):
    for seed in seeds:
        (trace, expected), (fused_trace, actual) = run_program(seed, False), run_program(seed, True)
        assert fused_trace == trace, f"seed {seed}"
        assert all(programs.same_bits(*pair) for pair in zip(actual, expected, strict=True)), f"seed {seed}"
