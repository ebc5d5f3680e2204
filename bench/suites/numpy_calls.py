"""NumPy's own functions on 6 by 8 tensors, against the same calls on ndarrays."""

from collections.abc import Iterator

from bench.case import Case, Input, Suite, Target

# The target is against NumPy alone. Other libraries do not answer its protocols, so they run their namesakes.
SETUP = "np = xp if xp.__name__ in ('torch', 'paddle') else __import__('numpy')"
CALLS = (
    "np.add(x, y)",
    "np.multiply(x, 2.5)",
    "np.sqrt(x)",
    "np.maximum(x, np.float32(1))",
    "np.sum(x, axis=1)",
    "np.mean(x)",
    "np.max(x, axis=0, keepdims=True)",
    "np.std(x, axis=0)",
    "np.any(mask)",
    "np.argmax(x, axis=1)",
    "np.where(mask, x, y)",
    "np.clip(x, 1, 2)",
    "np.concatenate([x, y])",
    "np.stack([x, y], axis=1)",
    "np.reshape(x, (8, 6))",
    "np.transpose(x)",
    "np.sort(x)",
    "np.cumsum(x, axis=1)",
    "np.dot(x, y.T)",
    "np.zeros_like(x)",
    "np.roll(x, 1, axis=0)",
)
IN_TORCH = {
    "np.maximum(x, np.float32(1))": "x.clamp_min(1)",
    "np.max(x, axis=0, keepdims=True)": "x.amax(0, True)",
    "np.std(x, axis=0)": "x.std(0, correction=0)",
    "np.transpose(x)": "x.T",
    "np.sort(x)": "x.sort().values",
    "np.dot(x, y.T)": "x @ y.T",
    "np.roll(x, 1, axis=0)": "x.roll(1, 0)",
}


def build(nbytes: int, turn: int) -> Iterator[Case]:
    """The cases, which have fixed shapes."""
    inputs = {**dict.fromkeys("xy", Input((6, 8), "float32", below=4)), "mask": Input((6, 8), "bool")}
    for call in CALLS:
        yield Case(
            call, inputs, call, torch=IN_TORCH.get(call, ()), setup=SETUP, effect="value", tolerance=1e-6
        )
    yield Case("np.subtract(x, y, out=x)", inputs, "np.subtract(x, y, out=x)", setup=SETUP, effect="write")


SUITE = Suite("NumPy's functions on small tensors", build, (Target("geometric mean", 1.0),))
