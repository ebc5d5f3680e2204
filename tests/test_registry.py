"""The tracer's hook sees every op while a mode is on, and none otherwise."""

import pytest

import paddle_cy as pc
from paddle_cy import _registry

CALLS = {
    "getitem": lambda t: t[1:, None],
    "setitem": lambda t: t.set_element(1, 5),
    "reshape": lambda t: t.reshape(-1),
    "transpose": lambda t: t.T,
    "squeeze": lambda t: t.squeeze(),
    "expand_dims": lambda t: t.expand_dims(1),
    "flip": lambda t: t.flip(),
    "broadcast_to": lambda t: t.broadcast_to((4, 2, 3)),
    "view": lambda t: t.view("uint8"),
    "copy": lambda t: t.copy(),
    "astype": lambda t: t.astype("int8"),
    "concat": lambda t: pc.concat([t, t], 1),
}


@pytest.mark.parametrize("name", CALLS)
def test_the_hook_sees_an_op_only_under_a_mode(name):
    t, seen = pc.zeros((2, 3)), []

    def hook(op, inputs, attrs):
        result = op.run(inputs, attrs)
        assert op.infer(*inputs, **attrs) == (result.shape, result.dtype)
        seen.append(op.name)
        return result

    replaced = _registry.set_hook(hook)
    try:
        mode = _registry.Mode()
        CALLS[name](t)
        del mode
        CALLS[name](t)
    finally:
        _registry.set_hook(replaced)
    assert seen == [name]
