"""Other libraries given tensors. Each is compared with its own answer for NumPy arrays."""

import io
import json

import numpy as np
import pytest

import paddle_cy as pc
from tests.optional import einops, mpl, pd, torch, xr
from tests.strategies import BFLOAT16, assert_same, sample

each_dtype = pytest.mark.parametrize("dtype", [np.dtype("float32"), BFLOAT16], ids=str)


def test_scipy_and_scikit_learn_under_array_api_dispatch(run_python):
    pytest.importorskip("sklearn")
    # SciPy reads its switch on import, so this needs an interpreter of its own.
    code = """
import warnings
import numpy as np, paddle_cy as pc, sklearn
from scipy import fft, special, stats
from sklearn.decomposition import PCA
from sklearn.linear_model import Ridge
from sklearn.metrics import r2_score
from sklearn.preprocessing import StandardScaler

warnings.simplefilter("error")
sklearn.set_config(array_api_dispatch=True)
rng = np.random.default_rng(0)
x = rng.normal(size=(40, 6)) * np.arange(1, 7)
y = x @ rng.normal(size=6) + rng.normal(size=40)
for name, call in {
    "rfft": lambda x, y: fft.rfft(x, axis=0),
    "dct": lambda x, y: fft.dct(x),
    "zscore": lambda x, y: stats.zscore(x),
    "skew": lambda x, y: stats.skew(x),
    "ttest": lambda x, y: stats.ttest_ind(x[:20], x[20:]).pvalue,
    "logsumexp": lambda x, y: special.logsumexp(x, axis=1),
    "gammaln": lambda x, y: special.gammaln(abs(x)),
    "scaler": lambda x, y: StandardScaler().fit_transform(x),
    "pca": lambda x, y: PCA(3, svd_solver="full").fit_transform(x),
    "pca components": lambda x, y: PCA(3, svd_solver="covariance_eigh").fit(x).components_,
    "ridge": lambda x, y: Ridge(solver="svd").fit(x, y).predict(x),
    "ridge weights": lambda x, y: Ridge(solver="svd").fit(x, y).coef_,
}.items():
    for dtype in (np.float64, np.float32):
        arrays = x.astype(dtype), y.astype(dtype)
        result, expected = call(*map(pc.array, arrays)), call(*arrays)
        assert (type(result), result.dtype) == (pc.Tensor, expected.dtype), name
        tolerance = 1000 * np.finfo(dtype).eps
        np.testing.assert_allclose(result.numpy(), expected, tolerance, tolerance, err_msg=name)
assert np.isclose(r2_score(pc.array(y), pc.array(y + 1)), r2_score(y, y + 1))
"""
    run_python(code, SCIPY_ARRAY_API="1")


@each_dtype
@pytest.mark.parametrize(
    "call",
    [
        lambda x: einops.rearrange(x, "b (h p) w -> b h (w p)", p=2),
        lambda x: einops.rearrange([x, x], "n b h w -> b h (n w)"),
        lambda x: einops.reduce(x, "b h w -> w b", "max"),
        lambda x: einops.reduce(x, "b h w -> b", "sum"),
        lambda x: einops.repeat(x, "b h w -> b h (w r) c", r=2, c=3),
        lambda x: einops.pack([x, x[:, 0]], "b * w")[0],
    ],
)
def test_einops(call, dtype):
    array = sample((2, 4, 3), np.float32)
    assert_same(call(pc.array(array, dtype)), call(array).astype(dtype))


@pytest.mark.parametrize("first", ["einops", "paddle_cy"])
def test_plain_einops_whichever_is_imported_first(first, run_python):
    pytest.importorskip("einops")
    run_python(f"""
import {first}, paddle_cy as pc, einops, numpy as np

def mix(x):
    tiles = einops.rearrange([x, -x], "n a (b p) -> b a (p n)", p=2)
    means = einops.repeat(einops.reduce(tiles, "b a c -> b c", "mean"), "b c -> (r b) c", r=2)
    return einops.einsum(*einops.unpack(*einops.pack([means, means], "* c"), "* c"), "a c, b c -> a b")

array = np.arange(16.0).reshape(4, 4)
leaf = pc.to_tensor(array, stop_gradient=False)
assert type(mix(pc.array(array))) is pc.Tensor and not mix(leaf).stop_gradient
assert mix(leaf).tolist() == pc.fuse(mix)(array).tolist() == mix(array).tolist()
assert type(einops.asnumpy(leaf)) is np.ndarray
assert type(einops._backends.__loader__) is type(einops.__loader__)
""")


def test_pytorchs_loader_collates_tensors_as_it_does_arrays():
    def batches(images, labels):
        samples = [{"image": image[::-1].copy(), "label": n} for image, n in zip(images, labels, strict=True)]
        return list(torch.utils.data.DataLoader(samples, batch_size=2))

    arrays = sample((3, 2, 2), np.float32), np.arange(3)
    torch.testing.assert_close(batches(*map(pc.array, arrays)), batches(*arrays), rtol=0, atol=0)
    assert torch.utils.data.default_collate([pc.ones(2, "bfloat16")[::-1]]).dtype == torch.bfloat16
    assert torch.utils.data.default_collate([pc.arange(4).max(), 2, np.int64(1)]).tolist() == [3, 2, 1]


XARRAY_CALLS = {
    "select": lambda a: a.sel(x=[30, 10]).isel(y=slice(None, None, -2)),
    "transpose": lambda a: a.transpose("y", "x"),
    "broadcast": lambda a: a - a.isel(x=0),
    "ufunc": lambda a: np.sqrt(a),
    "reduce": lambda a: a.reduce(np.sum, "x"),
    "where": lambda a: a.where(a > 50, 0),
    "concat": lambda a: xr.concat([a, a], "y"),
    "stack": lambda a: a.stack(z=("x", "y")),
    "roll": lambda a: a.roll(y=1),
    "dot": lambda a: xr.dot(a, a, dim="y"),
}
# These ask np.isdtype, which refuses bfloat16.
FLOAT_ONLY_XARRAY_CALLS = {
    "sum": lambda a: a.sum("x"),
    "mean": lambda a: a.mean("y"),
    "std": lambda a: a.std(),
    "max": lambda a: a.max("x"),
    "cumsum": lambda a: a.cumsum("y"),
    "skip missing": lambda a: a.where(a > 20).mean("x"),
    "shift": lambda a: a.shift(y=1).fillna(-1),
    "idxmax": lambda a: a.isel(y=0).idxmax().astype(a.dtype),
    "median": lambda a: a.median("x", skipna=False),
    "quantile": lambda a: a.quantile([0.25], "y", skipna=False).astype(a.dtype),
    "cross": lambda a: xr.cross(a, a * a, dim="x"),
    "differentiate": lambda a: a.differentiate("x"),
    "pad": lambda a: a.pad(y=1, mode="edge"),
    "group": lambda a: a.groupby(a.x > 10).sum(),
}


@pytest.mark.parametrize(
    ("name", "dtype"),
    [
        *((name, "float32") for name in XARRAY_CALLS | FLOAT_ONLY_XARRAY_CALLS),
        *((name, "bfloat16") for name in XARRAY_CALLS),
    ],
)
def test_xarray_keeps_a_wrapped_tensor(name, dtype):
    def labelled(data):
        return xr.DataArray(data, dims=("x", "y"), coords={"x": [10, 20, 30]})

    array, call = sample((3, 4), np.float32), (XARRAY_CALLS | FLOAT_ONLY_XARRAY_CALLS)[name]
    tensor = pc.array(array, dtype)
    assert labelled(tensor).data is tensor
    result, expected = call(labelled(tensor)), call(labelled(array))
    assert (type(result.data), result.dims, result.dtype) == (pc.Tensor, expected.dims, tensor.dtype)
    np.testing.assert_allclose(result.values.astype(float), expected.values, 2 * pc.finfo(dtype).eps)
    assert "Tensor" in repr(result)


def test_pandas_reads_a_tensor():
    array = sample((5, 3), np.float32)
    tensor = pc.from_numpy(array)
    pd.testing.assert_frame_equal(pd.DataFrame(tensor), pd.DataFrame(array))
    pd.testing.assert_frame_equal(pd.DataFrame({"a": tensor[:, 0]}), pd.DataFrame({"a": array[:, 0]}))
    series = pd.Series(array[:, 0])
    pd.testing.assert_series_equal(pd.Series(tensor[:, 0]), series)
    pd.testing.assert_series_equal(series + tensor[:, 1], series + array[:, 1])
    pd.testing.assert_series_equal(tensor[:, 1] - series, array[:, 1] - series)


def test_json_takes_what_the_manual_says():
    t = pc.arange(4).reshape(2, 2)
    assert json.dumps([t, t.mean()], default=pc.Tensor.tolist) == "[[[0, 1], [2, 3]], 1.5]"


def test_matplotlib_draws_a_tensor_as_it_draws_an_array():
    def pixels(data):
        figure = mpl.Figure(figsize=(3, 2), dpi=40)
        axes = figure.subplots(2, 3).ravel()
        axes[0].plot(data[0], data[1])
        axes[1].imshow(data)
        axes[2].hist(data[0])
        axes[3].scatter(data[0], data[1], c=data[2])
        axes[4].contourf(data)
        axes[5].bar(data[0], data[1])
        figure.savefig(file := io.BytesIO(), format="raw")
        return file.getvalue()

    array = sample((4, 6), np.float32)
    assert pixels(pc.from_numpy(array)) == pixels(array) != pixels(array[::-1])
