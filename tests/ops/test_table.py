"""What every row of the op table must do."""

import inspect
import pickle
from contextlib import contextmanager

import numpy as np
import pytest

import paddle_cy as pc
from paddle_cy import _registry
from tests.ops.rows import LAYOUTS, assert_close, kind, laid_out, results
from tests.ops.table import ROWS
from tests.strategies import BFLOAT16, DTYPES


def over(rows):
    return pytest.mark.parametrize("row", list(rows), ids=repr)


@contextmanager
def noting(*details):
    try:
        yield
    except BaseException as error:
        error.add_note(" ".join(map(str, details)))
        raise


@contextmanager
def watching():
    """Lists each op that is called, with its operands, attributes and result."""
    seen = []

    def hook(op, inputs, attrs):
        seen.append((op, inputs, attrs, op.run(inputs, attrs)))
        return seen[-1][-1]

    replaced, mode = _registry.set_hook(hook), _registry.Mode()
    try:
        yield seen
    finally:
        del mode
        _registry.set_hook(replaced)


@contextmanager
def excusing_a_gpu(row, dtype, place):
    """Only complex arithmetic and the rows that say so may be missing there, and must name the way out."""
    try:
        yield
    except NotImplementedError as error:
        if not place.is_gpu_place() or (row.device and kind(dtype) != "c") or ".cpu()" not in str(error):
            raise


def check(row, found, expected):
    for tensor, array in zip(results(found), expected, strict=True):
        assert_close(
            tensor,
            tensor.numpy().astype(array.dtype).reshape(array.shape) if row.random else array,
            row.exact,
        )


def test_every_registered_op_has_a_row():
    ordinary = {name for name in _registry.OPS if not name.endswith("_p")}  # tests/prim has the primitives
    assert ordinary - {row.op_name for row in ROWS} == set()


def test_only_the_promised_families_are_missing_on_a_gpu():
    families = ("ops.sorting", "ops.scans", "linalg", "fft")
    for row in ROWS:
        if not row.device:
            source = inspect.unwrap(row.function).__globals__["__name__"]  # `__module__` is the public path
            assert source.removeprefix("paddle_cy.").startswith(families), row


@over(ROWS)
def test_matches_numpy_in_every_dtype_and_layout(row, place):
    # Pinned tensors run the CPU's kernels, so there the dtypes at each end stand for all.
    for dtype in row.dtypes[:: len(row.dtypes) - 1 if place.is_cuda_pinned_place() else 1]:
        for call in row.calls:
            with noting(call, dtype):
                expected = row.expected(call, dtype)
            for layout in LAYOUTS:
                with noting(call, dtype, layout):
                    tensors = call.tensors(dtype, layout, place)
                    before = [each.tobytes() for each in tensors.find(pc.Tensor)]
                    with excusing_a_gpu(row, dtype, place):
                        found = tensors.on(row.function, **({} if before else {"place": place}))
                        check(row, found, expected)
                        assert {each.place.is_gpu_place() for each in results(found)} == {
                            place.is_gpu_place()
                        }
                    assert [each.tobytes() for each in tensors.find(pc.Tensor)] == before


@over(row for row in ROWS if row.view is not None)
def test_only_a_view_shares_its_operands_memory(row):
    for call in row.calls:
        tensors = call.tensors(row.dtypes[-1])
        operands = [each.numpy() for each in tensors.find(pc.Tensor)]
        for result in results(tensors.on(row.function)):
            shares = any(np.shares_memory(result.numpy(), operand) for operand in operands)
            assert shares == (row.view and result.size > 0), call


@over(ROWS)
def test_records_infer_and_decompose_to_what_their_kernels_give(row):
    reached = set()
    for dtype in row.dtypes:
        for call in row.calls:
            with noting(call, dtype):
                tensors = call.tensors(dtype)
                with watching() as seen:
                    found = tensors.on(row.function)
                check(row, found, row.expected(call, dtype))
                for op, inputs, attrs, result in seen:
                    reached.add(op.name)
                    if op.name == row.op_name:
                        check_record(row, op, inputs, attrs, results(result))
    assert row.op_name in reached or row.op_name not in _registry.OPS


def check_record(row, op, inputs, attrs, found):
    if not row.inferred:
        with pytest.raises(ValueError, match="depends on"):
            op.infer(*inputs, **attrs)
        return
    specs = op.infer(*inputs, **attrs)
    specs = [specs] if isinstance(specs, _registry.Spec) else list(specs)
    assert specs == [(each.shape, each.dtype) for each in found]
    if op.decompose and not row.random:
        for decomposed, direct in zip(results(op.decompose(*inputs, **attrs)), found, strict=True):
            assert_close(decomposed, direct.numpy(), row.exact)


@over(row for row in ROWS if row.out)
def test_fills_and_returns_out(row, place):
    for dtype in {row.dtypes[0], row.dtypes[-1], BFLOAT16} & set(row.dtypes):
        for call in row.calls:
            (expected,) = row.expected(call, dtype)
            with noting(call, dtype), excusing_a_gpu(row, dtype, place):
                out = laid_out(np.zeros_like(expected), "stepped", place)
                version = out._storage.version
                assert call.tensors(dtype, place=place).on(row.function, out=out) is out
                assert_close(out, expected, row.exact)
                assert out._storage.version > version or not out.size

                array = np.zeros_like(expected)
                assert call.tensors(dtype).on(row.function, out=array) is array
                assert_close(pc.from_numpy(array), expected, row.exact)

                out = pc.zeros_like(out)
                with watching() as seen:
                    assert call.tensors(dtype, place=place).on(row.function, out=out) is out
                assert seen[-1][0].writes
                assert_close(out, expected, row.exact)


@over(row for row in ROWS if row.out)
def test_leaves_an_unfit_out_as_it_was(row):
    call, dtype = row.calls[0], row.dtypes[-1]
    (expected,) = row.expected(call, dtype)
    read_only = np.zeros_like(expected)
    read_only.flags.writeable = False
    unfit = [(read_only, "read-only"), (np.zeros((*expected.shape, 7), expected.dtype), "shape")]
    for array, message in unfit:
        with pytest.raises(ValueError, match=message):
            call.tensors(dtype).on(row.function, out=pc.from_numpy(array))
        assert not array.any()
    with pytest.raises(TypeError):
        call.tensors(dtype).on(row.function, out=[0])


@over(row for row in ROWS if row.bad)
def test_refuses_bad_arguments(row, place):
    for call, error in row.bad:
        with noting(call), excusing_a_gpu(row, row.dtypes[-1], place), pytest.raises(error):
            call.tensors(row.dtypes[-1], place=place).on(row.function)


def refused_by_numpy(row):
    for dtype in DTYPES:
        if kind(dtype) not in row.kinds:
            try:
                row.expected(row.calls[0], dtype)
            except TypeError:
                yield dtype
            except np.linalg.LinAlgError:
                continue


@over(row for row in ROWS if list(refused_by_numpy(row)))
def test_refuses_the_dtypes_that_numpy_does(row):
    for dtype in refused_by_numpy(row):
        with noting(dtype), pytest.raises(TypeError):
            row.calls[0].tensors(dtype).on(row.function)


@over(row for row in ROWS if row.function.__module__.startswith("paddle_cy"))
def test_function_is_documented_and_pickles_by_name(row):
    assert row.function.__doc__
    assert pickle.loads(pickle.dumps(row.function)) is row.function
