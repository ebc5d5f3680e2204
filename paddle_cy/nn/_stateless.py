"""Layers with no parameters: activations, pooling, dropout, flattening and losses."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from paddle_cy import _public
from paddle_cy._exchange._convert import as_tensor
from paddle_cy._tensor import Tensor
from paddle_cy._typing import ArrayLike, Axes
from paddle_cy.nn import functional
from paddle_cy.nn._configured import Configured
from paddle_cy.nn._layer import Layer
from paddle_cy.nn._options import refuse
from paddle_cy.nn.functional._dense import check_dropout
from paddle_cy.nn.functional._losses import check_reduction
from paddle_cy.nn.functional._windows import Padding, Pair, pool_geometry
from paddle_cy.ops.views import flatten


class _Plain(Configured):
    def __init__(self, name: str | None = None) -> None:
        super().__init__(name)


class ReLU(_Plain, function=functional.relu):
    """max(x, 0)."""


class ReLU6(_Plain, function=functional.relu6):
    """x limited to the range from 0 to 6."""


class Hardsigmoid(_Plain, function=functional.hardsigmoid):
    """x / 6 + 0.5, limited to the range from 0 to 1."""


class Swish(_Plain, function=functional.swish):
    """Another name for Silu."""


class Sigmoid(_Plain, function=functional.sigmoid):
    """1 / (1 + exp(-x))."""


class Silu(_Plain, function=functional.silu):
    """x * sigmoid(x)."""

    def __init__(self, inplace: bool = False, name: str | None = None) -> None:
        refuse(inplace=inplace)
        super().__init__(name)


class Hardswish(_Plain, function=functional.hardswish):
    """x * clip(x + 3, 0, 6) / 6."""


class Tanh(_Plain, function=functional.tanh):
    """The hyperbolic tangent."""


class LeakyReLU(Configured, function=functional.leaky_relu):
    """x where it is positive, and `negative_slope` * x elsewhere."""

    def __init__(self, negative_slope: float = 0.01, name: str | None = None) -> None:
        super().__init__(name, negative_slope=negative_slope)


class GELU(Configured, function=functional.gelu):
    """x times the normal distribution function of x."""

    def __init__(self, approximate: bool | str = False, name: str | None = None) -> None:
        super().__init__(name, approximate=approximate)


class Softplus(Configured, function=functional.softplus):
    """log(1 + exp(beta * x)) / beta."""

    def __init__(self, beta: float = 1, threshold: float = 20, name: str | None = None) -> None:
        super().__init__(name, beta=beta, threshold=threshold)


class _AlongAxis(Configured):
    def __init__(self, axis: int = -1, name: str | None = None) -> None:
        super().__init__(name, axis=axis)


class Softmax(_AlongAxis, function=functional.softmax):
    """exp(x) over its sum along an axis."""


class LogSoftmax(_AlongAxis, function=functional.log_softmax):
    """The logarithm of Softmax."""


class _Pool(Configured):
    def __init__(self, name: str | None, *geometry: Any, **others: Any) -> None:
        pool_geometry(*geometry)
        names = "kernel_size", "stride", "padding", "ceil_mode", "data_format"
        super().__init__(name, **dict(zip(names, geometry, strict=True)), **others)


class MaxPool2D(_Pool, function=functional.max_pool2d):
    """The largest element of each window."""

    def __init__(
        self,
        kernel_size: Pair,
        stride: Pair | None = None,
        padding: Padding = 0,
        return_mask: bool = False,
        ceil_mode: bool = False,
        data_format: str = "NCHW",
        name: str | None = None,
    ) -> None:
        refuse(return_mask=return_mask)
        super().__init__(name, kernel_size, stride, padding, ceil_mode, data_format)


class AvgPool2D(_Pool, function=functional.avg_pool2d):
    """The mean of each window, which counts no padding if `exclusive`."""

    def __init__(
        self,
        kernel_size: Pair,
        stride: Pair | None = None,
        padding: Padding = 0,
        ceil_mode: bool = False,
        exclusive: bool = True,
        divisor_override: float | None = None,
        data_format: str = "NCHW",
        name: str | None = None,
    ) -> None:
        others = {"exclusive": exclusive, "divisor_override": divisor_override}
        super().__init__(name, kernel_size, stride, padding, ceil_mode, data_format, **others)


class AdaptiveAvgPool2D(Configured, function=functional.adaptive_avg_pool2d):
    """The means of an even grid of `output_size` windows, whatever the size of the images."""

    def __init__(
        self, output_size: int | Sequence[int | None], data_format: str = "NCHW", name: str | None = None
    ) -> None:
        super().__init__(name, output_size=output_size, data_format=data_format)


class Identity(Layer):
    """Returns its input. It takes any arguments, so that it can stand in for another layer."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__()

    def forward(self, input: Any) -> Any:
        return input


class Dropout(Configured, function=functional.dropout):
    """In training mode, zeroes elements with probability `p`."""

    def __init__(
        self,
        p: float = 0.5,
        inplace: bool = False,
        axis: Axes | None = None,
        mode: str = "upscale_in_train",
        name: str | None = None,
    ) -> None:
        check_dropout(p, mode, inplace)
        super().__init__(name, axis=axis, mode=mode)
        self.p = p

    def _sizes(self) -> dict[str, Any]:
        return {"p": self.p}

    def forward(self, x: ArrayLike) -> Tensor:
        return functional.dropout(x, self.p, training=self.training, **self._options)


def _flatten(x: ArrayLike, start_axis: int = 1, stop_axis: int = -1) -> Tensor:
    return flatten(x, start_axis, stop_axis)


class Flatten(Configured, function=_flatten):
    """Merges the axes from `start_axis` to `stop_axis`, both included."""

    def __init__(self, start_axis: int = 1, stop_axis: int = -1) -> None:
        super().__init__(start_axis=start_axis, stop_axis=stop_axis)


class _Loss(Configured):
    """Weights are buffers, so that they move with the layer, but they are no part of its state."""

    def __init__(self, name: str | None, weights: dict[str, ArrayLike | None], **options: Any) -> None:
        check_reduction(options["reduction"])
        super().__init__(name, **options)
        for key, weight in weights.items():
            self.register_buffer(key, None if weight is None else as_tensor(weight)[...], persistable=False)

    def forward(self, input: ArrayLike, label: ArrayLike) -> Tensor:  # type: ignore[override]
        return type(self)._function(input, label, **dict(self._own_buffers()), **self._options)


class MSELoss(_Loss, function=functional.mse_loss):
    """The squared error between an input and a label."""

    def __init__(self, reduction: str = "mean") -> None:
        super().__init__(None, {}, reduction=reduction)


class L1Loss(_Loss, function=functional.l1_loss):
    """The absolute error between an input and a label."""

    def __init__(self, reduction: str = "mean", name: str | None = None) -> None:
        super().__init__(name, {}, reduction=reduction)


class NLLLoss(_Loss, function=functional.nll_loss):
    """Minus the log-probability of each label. After LogSoftmax, that is the cross entropy."""

    def __init__(
        self,
        weight: ArrayLike | None = None,
        ignore_index: int = -100,
        reduction: str = "mean",
        name: str | None = None,
    ) -> None:
        super().__init__(name, {"weight": weight}, ignore_index=ignore_index, reduction=reduction)


class BCEWithLogitsLoss(_Loss, function=functional.binary_cross_entropy_with_logits):
    """The binary cross entropy between logits and labels from 0 to 1."""

    def __init__(
        self,
        weight: ArrayLike | None = None,
        reduction: str = "mean",
        pos_weight: ArrayLike | None = None,
        name: str | None = None,
    ) -> None:
        super().__init__(name, {"weight": weight, "pos_weight": pos_weight}, reduction=reduction)


class CrossEntropyLoss(_Loss, function=functional.cross_entropy):
    """The cross entropy between logits and class numbers, or distributions with `soft_label`."""

    def __init__(
        self,
        weight: ArrayLike | None = None,
        ignore_index: int = -100,
        reduction: str = "mean",
        soft_label: bool = False,
        axis: int = -1,
        use_softmax: bool = True,
        label_smoothing: float = 0.0,
        name: str | None = None,
    ) -> None:
        super().__init__(
            name,
            {"weight": weight},
            ignore_index=ignore_index,
            reduction=reduction,
            soft_label=soft_label,
            axis=axis,
            use_softmax=use_softmax,
            label_smoothing=label_smoothing,
        )


_public.list_classes(globals())
