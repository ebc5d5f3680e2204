"""Arguments for every function that NumPy lets an array type override."""

import io

import numpy as np


def operands(dtype):
    """Fresh arrays by the names that the samples use. Their values are exact in every floating dtype."""
    floats = {
        "s": 2,
        "v": [3, 1, 4, 2],
        "w": [2, 7, 1, 5],
        "up": [1, 2, 4, 8],
        "v3": [1, 5, 2],
        "m": [[4, 1, 0, 2], [3, 9, 5, 7], [8, 6, 11, 10]],
        "q": [[4, 1, 0], [1, 5, 2], [0, 2, 6]],
        "c": np.arange(24).reshape(2, 3, 4),
        "o": np.zeros(4),
        "gaps": [1, np.nan, np.inf, 3] if np.dtype(dtype).kind not in "biu" else [1, 0, 0, 3],
    }
    others = {"i": [2, 0, 1], "k": [True, False, True, True], "u": np.array([5, 200], np.uint8)}
    return {name: np.array(values).astype(dtype) for name, values in floats.items()} | {
        name: np.array(values) for name, values in others.items()
    }


def call(function, sample, arrays):
    return eval(f"function({sample})", {"function": function, "np": np, "io": io, **arrays})


NAN_REDUCTIONS = "nansum nanprod nanmax nanmin nanmean nanstd nanvar nanmedian nanargmax nanargmin"
REDUCTIONS = "sum prod max min amax amin mean std var all any ptp median average argmax argmin count_nonzero"
LIKE = "zeros_like ones_like"
TRANSFORMS = "fft.fft fft.ifft fft.rfft fft.irfft fft.hfft fft.ihfft"
GRID_TRANSFORMS = "fft.fft2 fft.ifft2 fft.rfft2 fft.irfft2 fft.fftn fft.ifftn fft.rfftn fft.irfftn"

# The text of a call's arguments, and the functions that take them.
SAMPLES = {
    "m": f"""{REDUCTIONS} {NAN_REDUCTIONS} {LIKE} {TRANSFORMS} {GRID_TRANSFORMS} angle argsort argwhere around
        array2string array_repr array_str atleast_1d atleast_2d atleast_3d block common_type copy corrcoef cov
        cumprod cumsum nancumprod nancumsum diag diagflat diagonal diff ediff1d fix flatnonzero flip fliplr
        flipud gradient histogram histogram_bin_edges i0 imag iscomplex iscomplexobj isneginf isposinf isreal
        isrealobj lexsort matrix_transpose min_scalar_type nan_to_num ndim nonzero ravel real real_if_close
        result_type rot90 round shape sinc size sort sort_complex squeeze trace transpose trapezoid tril triu
        tril_indices_from triu_indices_from unique unique_all unique_counts unique_inverse unique_values
        unstack unwrap where concatenate stack hstack vstack fft.fftshift fft.ifftshift linalg.cond
        linalg.diagonal linalg.matrix_norm linalg.matrix_rank linalg.matrix_transpose linalg.norm linalg.pinv
        linalg.qr linalg.svd linalg.svdvals linalg.trace linalg.vector_norm""",
    "q": """diag_indices_from linalg.cholesky linalg.det linalg.eig linalg.eigh linalg.eigvals linalg.eigvalsh
        linalg.inv linalg.slogdet""",
    "v": """cumulative_prod cumulative_sum diag poly polyder polyint roots trim_zeros vander atleast_2d
        atleast_3d tril linalg.norm lib.scimath.arccos lib.scimath.arcsin lib.scimath.log lib.scimath.log10
        lib.scimath.log2 lib.scimath.sqrt""",
    "up / 16": "lib.scimath.arctanh",
    "s": f"{REDUCTIONS} atleast_1d atleast_2d atleast_3d copy cumsum ravel squeeze round argsort shape",
    "s, 0": "sum max any expand_dims",
    "gaps": "nan_to_num nansum nanmax nanmean sort argsort unique isposinf max argmax",
    "gaps, False, 5, posinf=6": "nan_to_num",
    "m, 1": f"""{REDUCTIONS} {NAN_REDUCTIONS} argpartition partition argsort sort cumsum cumprod diag diagonal
        diff expand_dims flip roll rollaxis rot90 round size take tile trace tril triu repeat pad delete
        linalg.norm""",
    "m, -1": "around rot90 diag trace triu",
    "m.T, 2": "rot90 array_split",
    "v, -2": "diag",
    "m, axis=0, keepdims=True": f"{REDUCTIONS} {NAN_REDUCTIONS} linalg.norm linalg.vector_norm",
    "a=m, axis=(0, 1)": "sum prod max min mean std var all any ptp median average count_nonzero",
    "m, 0, out=o": "sum prod max min mean std var ptp median nansum nanmax nanmedian",
    "m, 0, None, o": "sum mean nansum nanmean nanstd",
    "m, 0, np.float64": "sum prod mean std var cumsum nansum nanmean nancumsum",
    "m, where=k, initial=3": "sum prod max min nansum",
    "m, where=k": "mean std var any all",
    "m, where=[1, 0, 1, 1]": "sum",
    "m, ddof=1": "std var nanstd",
    "m, 0, mean=m[:1]": "std var",
    "m, overwrite_input=False": "median",
    "m, 1, v": "average",
    "m, weights=m, returned=True": "average",
    "m, 0.5": "quantile nanquantile percentile nanpercentile full_like",
    "m, 'fro', (1, 0), True": "linalg.norm",
    "c, np.inf, (2, 0)": "linalg.norm",
    "v, w": """allclose append array_equal array_equiv atleast_2d broadcast_arrays convolve correlate cov dot
        histogram2d inner intersect1d isclose isin kron linspace geomspace may_share_memory shares_memory
        meshgrid outer polyadd polydiv polymul polysub polyval result_type setdiff1d setxor1d union1d vdot
        common_type lib.scimath.power linalg.matmul linalg.outer linalg.vecdot""",
    "w[:2], up[1:3]": "lib.scimath.logn",
    "m, v": "dot inner kron broadcast_arrays append",
    "c, m.T": "dot kron",
    "v, 2.5": "dot inner",
    "v[:2], w[:2], 3": "logspace linspace",
    "v, w, 5, retstep=True": "linspace",
    "v, w, 1": "polyfit tensordot",
    "v, v[1:]": "may_share_memory shares_memory",
    "c, m": "tensordot linalg.tensordot",
    "q, m, np.array([[0], [0]])": "tensordot",
    "v3, q[0]": "cross linalg.cross",
    "q, v3": "linalg.solve linalg.lstsq linalg.tensorsolve",
    "q, 1": "linalg.tensorinv",
    "q, 2": "linalg.matrix_power",
    "q, 'r'": "linalg.qr",
    "m, compute_uv=False": "linalg.svd",
    "q, hermitian=True": "linalg.svd linalg.pinv",
    "[q, m, v]": "linalg.multi_dot",
    "[v, w]": "block column_stack concatenate dstack hstack stack vstack histogramdd",
    "(m, m)": "lexsort column_stack dstack hstack vstack",
    "[m, v]": "vstack",
    "[[m, q], [q, m]]": "block",
    "[v, [1, 2], np.ones(1)]": "concatenate hstack",
    "[v, w], dtype=np.float64": "concatenate hstack stack vstack",
    "[v[:1], w[1:]], 0, o": "concatenate",
    "[m, v], axis=None": "concatenate",
    "c, 2": "array_split dsplit split vsplit rollaxis",
    "m, [1, 3]": "array_split hsplit split take",
    "m, 3, axis=1": "array_split take repeat",
    "m, 0, 1": "moveaxis swapaxes",
    "c, (2, 0, 1)": "transpose",
    "m, (2, 6)": "reshape resize tile",
    "m.T, -1": "reshape",
    "m, (2, 6), 'F'": "reshape",
    "m.T, order='F'": f"copy ravel {LIKE}",
    "m, shape=(2,), dtype=np.int8": LIKE,
    "m, dtype=object": LIKE,
    "m[:0]": "empty_like sum",
    "m, 'a', 'U1'": "full_like",
    "v, (2, 4)": "broadcast_to",
    "m, 2, axis=1": "lib.stride_tricks.sliding_window_view",
    "m, np.float64": "astype can_cast result_type",
    "m, object": "astype can_cast result_type",
    "m, 2, 5": "clip",
    "m, None, v": "clip",
    "m, a_min=2, a_max=5": "clip",
    "m, max=5": "clip",
    "v, 2, 3, o": "clip",
    "v, 2, 3, out=o, where=k": "clip",
    "m, prepend=v3[:, None], append=v3[:, None]": "diff",
    "m, kind='stable'": "sort argsort",
    "m, axis=None": "sort argsort",
    "m, True, True, True": "unique",
    "m, 1, 'reflect'": "pad",
    "m, 1, mode='mean'": "pad",
    "m, (1, 2), constant_values=s": "pad",
    "m, 1, 7": "insert",
    "m, i": "take delete",
    "m, i, 0": "take repeat",
    "m, i + 11, mode='wrap'": "take",
    "m, i[:, None], 1": "take_along_axis",
    "m, i[:, None], s, 1": "put_along_axis",
    "v, i, w[:3]": "put",
    "v, k, w": "place putmask",
    "v, k, 1": "place putmask",
    "q, s": "fill_diagonal",
    "m, w": "copyto",
    "m, True": "copyto",
    "m, w, where=k": "copyto",
    "v, m[:1]": "copyto",
    "k, v, w": "where",
    "k, v, 0": "where",
    "k, v, None": "where",
    "k, v": "compress extract",
    "[k, ~k], [v, w]": "select",
    "v, [k], [lambda x: x * 2, 1]": "piecewise",
    "i, [v3, q[0], q[1]]": "choose",
    "up, v": "searchsorted",
    "up, s, 'right'": "searchsorted",
    "v, up": "digitize",
    "v, up, w": "interp",
    "v, bins=up": "histogram",
    "i": "bincount ix_",
    "i, v3": "bincount",
    "i, (2, 2)": "unravel_index",
    "(i, i), (3, 3)": "ravel_multi_index",
    "k": "packbits",
    "u": "unpackbits",
    "np.flip, 0, m": "apply_along_axis",
    "np.max, c, (0, 2)": "apply_over_axes",
    "'ij,j', m, v": "einsum einsum_path",
    "'ii->i', q": "einsum",
    "'ij->', m": "einsum",
    "m, [0, 1], v, [1]": "einsum",
    "v, w, q": "polynomial.polynomial.polyval2d polynomial.polynomial.polygrid2d",
    "io.BytesIO(), m": "save savetxt savez savez_compressed",
    "'2020-01-01', i, roll='forward'": "busday_offset",
    "'2020-01-01', '2020-02-01', out=i[:1]": "busday_count",
    "'2020-01-01', out=k": "is_busday",
    "[1.5, 2], like=v": "array asarray asanyarray ascontiguousarray asfortranarray require",
    "m.T, like=v": "asarray asanyarray ascontiguousarray asfortranarray require",
    "m.T, order='C', like=v": "asarray",
    "3, like=v": "arange eye identity ones tri zeros",
    "1, 7, 2, dtype=np.int8, like=v": "arange",
    "stop=3, like=v": "arange",
    "0, like=v": "empty",
    "(2, 3), order='F', like=v": "ones zeros",
    "2, 1.5, like=v": "full",
    "bytes(16), like=v": "frombuffer",
    "np.add, (2, 2), like=v": "fromfunction",
    "range(3), float, like=v": "fromiter",
    "'1 2', sep=' ', like=v": "fromstring",
    "['1 2'], like=v": "loadtxt genfromtxt",
    "np.__file__, np.uint8, 8, like=v": "fromfile",
    **({"m[0], 2": "top_k", "m, axis=0": "minmax"} if hasattr(np, "minmax") else {}),  # newer than NumPy 2.4
}

# Only dates will do for this one, and no tensor holds those.
WITHOUT_SAMPLES = {np.datetime_as_string}
