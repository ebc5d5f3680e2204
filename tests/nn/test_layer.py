"""Layer: its members, its state, and its moves between dtypes."""

import copy
import gc
import pickle

import numpy as np
import pytest

import paddle_cy as pc
from paddle_cy import nn


class Tied(nn.Layer):
    def __init__(self):
        super().__init__()
        self.first = nn.Linear(2, 2)
        self.rest = nn.LayerList([nn.Linear(2, 2), self.first])
        self.rest[0].weight = self.first.weight
        self.gain = self.create_parameter([2], default_initializer=nn.initializer.Constant(2))
        self.register_buffer("count", pc.zeros(1, "int64"))
        self.register_buffer("shift", pc.ones(2, "float32"), persistable=False)

    def forward(self, x):
        return self.rest[0](self.first(x)) * self.gain + self.shift


X = pc.to_tensor([[1.0, 2.0]])


def contents(layer):
    return {key: (value.dtype, value.tobytes()) for key, value in layer.state_dict().items()}


def test_members_register_on_assignment_and_shared_ones_are_listed_once():
    layer = Tied()
    layer.first.owner = layer
    assert pc.imperative.Layer is nn.Layer
    assert list(dict(layer.named_parameters())) == ["gain", "first.weight", "first.bias", "rest.0.bias"]
    assert layer.sublayers() == [layer.first, layer.rest, layer.rest[0]]
    assert list(dict(layer.named_buffers())) == ["count", "shift"]
    assert {"count", "rest.1.weight"} <= layer.state_dict().keys()
    assert "shift" not in layer.state_dict()
    assert len({*layer.parameters(), layer.gain}) == 4
    assert "(owner): ..." in repr(layer)
    for name in ("gain", "first"):
        with pytest.raises(TypeError, match=name):
            setattr(layer, name, X)
    layer.gain = None
    del layer.rest, layer.count
    assert list(layer.state_dict()) == ["first.weight", "first.bias"]


def test_a_forgotten_constructor_is_named():
    with pytest.raises(ValueError, match=r"super\(\).__init__"):
        nn.Layer.__new__(Tied).first = nn.ReLU()


def test_build_once_runs_until_a_forward_has_succeeded():
    class Lazy(nn.Layer):
        builds = 0

        def _build_once(self, x, y):
            self.builds += 1
            self.weight = self.create_parameter(x.shape)

        def forward(self, x, y):
            return self.weight @ y

    layer = Lazy()
    with pytest.raises(ValueError, match="shapes"):
        layer(X, X)
    assert layer(X, X.T).shape == layer(X, X.T).shape == (1, 1)
    assert (layer.builds, len(layer.parameters())) == (2, 1)
    with pytest.raises(NotImplementedError):
        nn.Layer()(X, X, X)
    with pytest.raises(ValueError, match="backward"):
        layer.backward()


def test_modes_and_clearing_reach_every_sublayer():
    layer = Tied().eval()
    assert not any(each.training for each in layer.sublayers(True))
    assert layer.train().rest[0].training
    layer(X).backward()
    layer.clear_gradients()
    assert not any(each.grad.any() for each in layer.parameters())
    layer.clear_gradients(False)
    assert layer.first.bias.grad is None


@pytest.mark.parametrize("suffix", [".safetensors", ".pdparams"])
@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_state_goes_through_a_file(tmp_path, suffix, dtype):
    source, target = Tied().to(dtype=dtype), Tied().to(dtype=dtype)
    source.count += 3
    pc.save(source.state_dict(), tmp_path / f"model{suffix}")
    assert target.set_state_dict(pc.load(tmp_path / f"model{suffix}")) == ([], [])
    assert contents(target) == contents(source)


def test_loading_reports_keys_and_a_bad_value_changes_nothing():
    layer = nn.Linear(2, 2)
    assert layer.set_state_dict({"bias": np.ones(2), "other": 1}) == (["weight"], ["other"])
    before = contents(layer)
    for key, other in (("weight", "bias"), ("bias", "weight")):
        good = pc.full_like(getattr(layer, other).detach(), 7)
        with pytest.raises(ValueError, match=rf"{key}.*\(1,\)"):
            layer.set_state_dict({other: good, key: np.ones(1)})
    with pytest.raises(TypeError, match="complex"):
        layer.set_state_dict({"bias": np.ones(2, complex)})
    assert contents(layer) == before


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda layer: pickle.loads(pickle.dumps(layer))])
def test_a_copy_has_its_own_parameters_tied_alike(duplicate):
    layer = Tied()
    layer.gain.trainable = False
    other = duplicate(layer)
    assert other(X).tolist() == layer(X).tolist()
    assert other.rest[0].weight is other.first.weight
    for old, new in zip(layer.parameters(), other.parameters(), strict=True):
        name = new.name.partition("_deepcopy")[0]
        assert (type(new), name, new.stop_gradient) == (nn.Parameter, old.name, old.stop_gradient)
        assert new.data_ptr() != old.data_ptr()


def test_casting_keeps_each_parameter_and_what_viewed_it():
    layer = Tied()
    weight, values = layer.first.weight, layer.first.weight.tolist()
    layer(X).backward()
    grad, view, export, stale = weight.grad.tolist(), weight.T, memoryview(weight), layer(X)
    assert layer.to(dtype="float64") is layer
    gc.collect()
    assert layer.first.weight is weight
    assert (weight.dtype, weight.grad.dtype, layer.shift.dtype, layer.count.dtype) == (
        *[pc.float64] * 3,
        pc.int64,
    )
    assert weight.tolist() == export.tolist() == values
    assert view.tolist() == np.transpose(values).tolist()
    assert weight.grad.tolist() == grad
    with pytest.raises(RuntimeError, match="changed dtype"):
        stale.backward()
    with pytest.raises(RuntimeError, match="changed dtype"):
        view.sum()
    layer(X.astype("float64")).backward()
    np.testing.assert_allclose(weight.grad.numpy(), np.multiply(grad, 2), 1e-5)
    with pytest.raises(TypeError, match="int32"):
        layer.to(dtype="int32")


def test_containers_behave_as_lists():
    a, b, c = nn.ReLU(), nn.Tanh(), nn.Sigmoid()
    layers = nn.LayerList([a, c])
    layers.insert(1, b)
    del layers[0]
    assert list(layers.append(a).named_children()) == [("0", b), ("1", c), ("2", a)]
    assert (list(layers[1:]), layers[-1], len(layers)) == ([c, a], a, 3)
    chain = nn.Sequential(("act", b), a, b)
    assert chain["act"] is chain.act is chain[0]
    assert chain(X).tolist() == nn.Tanh()(nn.Tanh()(X)).tolist()
    with pytest.raises(IndexError):
        chain[3]
    with pytest.raises(TypeError, match="list"):
        nn.Sequential([a, b])


def test_apply_visits_children_before_their_parent_and_each_once():
    shared, visited = nn.ReLU(), []
    inner = nn.Sequential(shared)
    outer = nn.Sequential(inner, shared)
    inner.parent = outer
    assert outer.apply(visited.append) is outer
    assert visited == [shared, inner, outer]


def test_lookups_and_appends_in_a_container_do_not_walk_its_layers(monkeypatch):
    walks, own = [], nn.Layer._own
    monkeypatch.setattr(nn.Layer, "_own", lambda layer, kind: walks.append(layer) or own(layer, kind))
    layers, held = [nn.ReLU() for _ in range(200)], nn.LayerList()
    for layer in layers:
        held.append(layer)
    assert [held[position] for position in range(len(held))] == layers == list(nn.Sequential(*layers))
    assert len(walks) == 2


def test_a_container_follows_changes_to_its_attributes_and_a_copy_goes_its_own_way():
    first, second, third = (nn.ReLU() for _ in range(3))
    held = nn.Sequential(first, second)
    twin = copy.copy(held)
    held.extra = third
    setattr(held, "0", None)
    assert (list(held), list(twin)) == ([second, third], [first, second])
    setattr(held, "0", first)
    del held.extra
    held.insert(1, third)
    assert (list(held), held[-1], held["1"]) == ([first, third, second], second, third)


def test_a_layer_dict_is_a_dict_of_registered_layers():
    linear, relu = nn.Linear(1, 1), nn.ReLU()
    held = nn.LayerDict([("b", relu), ("a", relu)])
    held["b"] = linear
    assert (held.items(), list(held.state_dict())) == ([("b", linear), ("a", relu)], ["b.weight", "b.bias"])
    assert (nn.LayerDict(held).values(), "a" in held, "training" in held) == ([linear, relu], True, False)
    for bad, error in (({"c": relu, "d": 1}, TypeError), ({"c": relu, "keys": relu}, KeyError)):
        with pytest.raises(error):
            held.update(bad)
    with pytest.raises(KeyError):
        held["training"]
    assert (held.pop("b"), list(held), len(held)) == (linear, ["a"], 1)
    held.clear()
    assert held.sublayers() == []
