"""In-place writes, views and memory that NumPy shares never make a gradient wrong."""

import hypothesis.extra.numpy as hnp
import hypothesis.strategies as st
import numpy as np
import pytest
from hypothesis import given, settings

import paddle_cy as pc
from tests.autograd.differences import check_derivatives, leaf
from tests.strategies import arrays, sample


def test_a_write_through_a_view_reaches_the_base():
    x = leaf([1.0, 2, 3])
    y = x * 1
    y[:2] *= 5
    y.sum().backward()
    assert x.grad.tolist() == [5, 5, 1]


def test_a_plain_buffer_and_its_earlier_views_gain_a_history():
    x, buffer = leaf([1.0, 2]), pc.zeros(3)
    head, tail = buffer[:2], buffer[1:]
    head[...] = x
    assert not buffer.stop_gradient
    (tail * 3).sum().backward()
    assert x.grad.tolist() == [0, 3]


@settings(max_examples=60)
@given(hnp.array_shapes(min_dims=0, max_dims=3, max_side=3), st.data())
def test_random_views_and_writes(shape, data):
    like = data.draw(arrays(shape, "float64"))
    keys = [data.draw(hnp.basic_indices(shape, allow_newaxis=True)) for _ in range(3)]
    steps = data.draw(st.lists(st.tuples(st.integers(0, 3), st.integers(0, 4)), min_size=1, max_size=4))

    def function(x, w):
        root = pc.from_numpy(like)
        root[...] = 0.5
        views = [root, root[keys[0]], root[keys[1]].T, root.flip()[keys[2]]]
        root[keys[0]] = x[keys[0]]
        for which, action in steps:
            view = views[which]
            if action == 0:
                view *= w
            elif action == 1:
                view[...] = view.flip()
            elif action == 2:
                view += views[0].mean() * w
            elif action == 3 and view.ndim and view.size:
                view[[0, -1, 0]] = pc.stack([w, 2 * w, w * w]).reshape(3, *[1] * (view.ndim - 1))
            else:
                view *= view
        return [*views, x * w]

    check_derivatives(function, [sample(shape, "float64") / 100, np.array(0.7)])


def test_in_place_ops_keep_the_operand_that_they_overwrite():
    def function(x, w):
        y = x + 0
        y *= w
        y **= 2
        y @= w
        y[y.detach() > 1] = w[0, 0]
        return y

    check_derivatives(function, [np.array([[0.5, 1], [-1, 2]]), np.array([[0.3, -0.8], [1.1, 0.6]])])


def test_a_leaf_is_written_only_under_no_grad():
    x = leaf([1.0, 2])
    for write in (lambda: x.__iadd__(1), lambda: x[:1].__setitem__(0, 5), lambda: x.set_element(0, 5)):
        with pytest.raises(ValueError, match="leaf"):
            write()
    assert x.tolist() == [1, 2]
    with pc.no_grad():
        x -= 1
        x[1:] *= 3
    assert (x.tolist(), x.is_leaf, x.stop_gradient) == ([0, 3], True, False)


def test_a_view_made_under_no_grad_stops_gradients_and_recorded_writes():
    y = leaf([1.0, 2]) * 1
    with pc.no_grad():
        view = y[:1]
    assert view.stop_gradient
    assert (view[0:] * 2).stop_gradient
    for stopped in (view, y.view("int64")):
        with pytest.raises(RuntimeError, match="stops gradients"):
            stopped[0] = 5
    assert y.tolist() == [1, 2]


@pytest.mark.parametrize("reach", [lambda y: y, lambda y: y[:1], pc.Tensor.detach])
def test_a_changed_saved_tensor_raises(reach):
    x = leaf([1.0, 2])
    y = pc.exp(x)
    z = (y + x).sum()
    reach(y)[0] = 0
    with pytest.raises(RuntimeError, match=r"exp saved .* changed"):
        z.backward()
    assert x.grad is None


def test_only_what_a_rule_reads_is_saved():
    x = leaf([1.0, 2])
    y = x + 1
    z = y * 3 + y.sum()
    y[0] = 0
    z.sum().backward()
    assert x.grad.tolist() == [5, 5]


def test_numpy_cannot_change_the_values_that_were_used():
    borrowed, index, exported = np.array([1.0, 2]), np.array([0, 0]), pc.to_tensor([3.0, 4], "float64")
    w, export = leaf([1.0, 1]), exported.numpy()
    y = (w * borrowed + w * pc.from_numpy(borrowed) + w * exported + w[index]).sum()
    borrowed[:] = export[:] = index[:] = 1
    y.backward()
    assert w.grad.tolist() == [7, 8]


def test_exports_are_read_only_while_a_tensor_is_saved():
    data = pc.ones(2)
    y = (leaf([1.0, 2]) * data).sum()
    assert not data.numpy().flags.writeable
    y.backward()
    assert data.numpy().flags.writeable


def test_exports_of_a_tensor_that_needs_a_gradient():
    x = leaf([1.0, 2])
    x.numpy()[0] = 9
    assert x.tolist() == [1, 2]
    assert not np.asarray(x).flags.writeable
    assert memoryview(x[1:]).readonly
    with pytest.raises(BufferError, match="detach"):
        x.__dlpack__()
    x.stop_gradient = True
    assert x.numpy().ctypes.data == x.data_ptr()


def test_a_view_can_become_a_leaf_and_can_be_reused():
    x = pc.arange(6.0).reshape(2, 3)
    x.stop_gradient = False
    column = x.T[0]
    for _ in range(2):
        (column * 2).sum().backward()
    assert x.grad.tolist() == [[4, 0, 0], [4, 0, 0]]


@pytest.mark.parametrize(
    "write",
    [
        lambda x, out: pc.concat([x[:1], x[1:]], out=out),
        lambda x, out: np.stack([x[0], x[1]], out=out),
        lambda x, out: np.add(x, 0, out=out),
        lambda x, out: np.copyto(out, x),
    ],
)
def test_a_numpy_array_takes_a_result_only_under_no_grad(write):
    x, out = leaf([1.0, 2]), np.zeros(2)
    with pytest.raises(ValueError, match="cannot hold"):
        write(x, out)
    assert not out.any()
    with pc.no_grad():
        write(x, out)
    assert out.tolist() == [1, 2]


def test_a_floating_view_of_integers_refuses_a_gradient():
    x, arena = leaf([1.0, 2]), pc.zeros(16, "uint8")
    for write in (lambda view: view.__setitem__(..., x), lambda view: np.put(view, [0, 1], x)):
        with pytest.raises(NotImplementedError, match="gradient"):
            write(arena.view("float64"))
    assert not arena.any()


def test_clipping_in_place_keeps_the_gradient():
    x = leaf([-1.0, 0.5, 2])
    y = x * 1
    np.clip(y, 0, 1, out=y)
    assert (y.tolist(), pc.grad(y, x)[0].tolist()) == ([0, 0.5, 1], [0, 1, 0])


def test_flat_passes_gradients_on_or_raises():
    def function(x, w):
        y = x * 1
        y.T.flat[1:4] = w
        y.flat[-1] = 7
        return y, x.flat[[0, 3]]

    x, w = np.arange(6.0).reshape(2, 3), np.array([-1.0, -2])
    check_derivatives(function, [x, w])
    assert function(leaf(x), leaf(w))[0].tolist() == function(x, w)[0].tolist()
    with pytest.raises(NotImplementedError, match="ravel"):
        pc.sum(leaf(x).flat)
