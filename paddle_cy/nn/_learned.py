"""Layers with parameters: linear maps, convolution, embedding and normalisation."""

from __future__ import annotations

import math
from typing import Any, ClassVar

from paddle_cy import _public
from paddle_cy._array import _dtype, _layout
from paddle_cy._exchange._convert import as_tensor
from paddle_cy._tensor import Tensor
from paddle_cy._typing import ArrayLike, DTypeLike, ShapeLike
from paddle_cy.nn import functional
from paddle_cy.nn._configured import Configured
from paddle_cy.nn._modes import bookkeeping
from paddle_cy.nn._options import check_choice, check_positive, refuse
from paddle_cy.nn._parameter import AttrLike, Parameter, unique_name
from paddle_cy.nn.functional._dense import padding_row
from paddle_cy.nn.functional._windows import Padding, Pair, as_padding, as_pair, as_row, as_row_padding
from paddle_cy.nn.initializer import Constant, Normal
from paddle_cy.ops.creation import full
from paddle_cy.ops.operands import compute_dtype

_ACTIVATIONS = "relu relu6 leaky_relu gelu sigmoid hardsigmoid silu swish hardswish tanh softplus softmax"


def _check_groups(groups: int, *channels: int) -> None:
    for each in channels:
        if each % groups:
            raise ValueError(f"cannot split {each} channels into {groups} groups")


class _Biased(Configured):
    def _create_optional(self, size: int, attr: AttrLike, **options: Any) -> Parameter | None:
        return None if attr is False else self.create_parameter([size], attr, **options)


class Linear(_Biased, function=functional.linear):
    """x @ weight + bias, with a weight of shape [in_features, out_features]."""

    def __init__(
        self,
        in_features: int,
        out_features: int,
        weight_attr: AttrLike = None,
        bias_attr: AttrLike = None,
        name: str | None = None,
    ) -> None:
        super().__init__(name)
        self.weight = self.create_parameter([in_features, out_features], weight_attr)
        self.bias = self._create_optional(out_features, bias_attr, is_bias=True)

    def _sizes(self) -> dict[str, Any]:
        return dict(zip(("in_features", "out_features"), self.weight.shape, strict=True))

    def forward(self, x: ArrayLike) -> Tensor:
        return functional.linear(x, self.weight, self.bias)


class _Conv(_Biased):
    def __init__(
        self,
        inputs: int,
        outputs: int,
        kernel: tuple[int, ...],
        mode: str,
        attrs: tuple[AttrLike, AttrLike],
        **options: Any,
    ) -> None:
        refuse(padding_mode=mode != "zeros" and mode)
        check_positive(in_channels=inputs, out_channels=outputs, groups=options["groups"])
        _check_groups(options["groups"], inputs, outputs)
        super().__init__(**options)
        normal = Normal(0, math.sqrt(2 / (inputs * math.prod(kernel))))
        shape = (outputs, inputs // options["groups"], *kernel)
        self.weight = self.create_parameter(shape, attrs[0], default_initializer=normal)
        self.bias = self._create_optional(outputs, attrs[1], is_bias=True)

    def _sizes(self) -> dict[str, Any]:
        shape = self.weight.shape
        channels = shape[1] * self._options["groups"]
        return {"in_channels": channels, "out_channels": shape[0], "kernel_size": shape[2:]}

    def forward(self, x: ArrayLike) -> Tensor:
        return type(self)._function(x, self.weight, self.bias, **self._options)


class Conv1D(_Conv, function=functional.conv1d):
    """A convolution over sequences, with a weight of shape [out, in / groups, length]."""

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Pair,
        stride: Pair = 1,
        padding: Padding = 0,
        dilation: Pair = 1,
        groups: int = 1,
        padding_mode: str = "zeros",
        weight_attr: AttrLike = None,
        bias_attr: AttrLike = None,
        data_format: str = "NCL",
    ) -> None:
        as_row("stride", stride), as_row("dilation", dilation), as_row_padding(padding, data_format)
        kernel = as_row("kernel_size", kernel_size)[1:]
        super().__init__(
            in_channels,
            out_channels,
            kernel,
            padding_mode,
            (weight_attr, bias_attr),
            stride=stride,
            padding=padding,
            dilation=dilation,
            groups=groups,
            data_format=data_format,
        )


class Conv2D(_Conv, function=functional.conv2d):
    """A convolution over images, with a weight of shape [out, in / groups, height, width]."""

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Pair,
        stride: Pair = 1,
        padding: Padding = 0,
        dilation: Pair = 1,
        groups: int = 1,
        padding_mode: str = "zeros",
        weight_attr: AttrLike = None,
        bias_attr: AttrLike = None,
        data_format: str = "NCHW",
    ) -> None:
        as_pair("stride", stride), as_pair("dilation", dilation), as_padding(padding, data_format)
        kernel = as_pair("kernel_size", kernel_size)
        super().__init__(
            in_channels,
            out_channels,
            kernel,
            padding_mode,
            (weight_attr, bias_attr),
            stride=stride,
            padding=padding,
            dilation=dilation,
            groups=groups,
            data_format=data_format,
        )


class Embedding(Configured, function=functional.embedding):
    """A table with a row for each id. The row at `padding_idx` reads as zeros and is not trained."""

    def __init__(
        self,
        num_embeddings: int,
        embedding_dim: int,
        padding_idx: int | None = None,
        max_norm: float | None = None,
        *,
        scale_grad_by_freq: bool = False,
        sparse: bool = False,
        weight_attr: AttrLike = None,
        name: str | None = None,
    ) -> None:
        refuse(max_norm=max_norm, scale_grad_by_freq=scale_grad_by_freq, sparse=sparse)
        check_positive(num_embeddings=num_embeddings, embedding_dim=embedding_dim)
        row = padding_row(padding_idx, num_embeddings)
        super().__init__(name, padding_idx=row)
        self.weight = self.create_parameter([num_embeddings, embedding_dim], weight_attr)
        if row is not None:
            with bookkeeping:
                self.weight[row] = 0

    def _sizes(self) -> dict[str, Any]:
        return dict(zip(("num_embeddings", "embedding_dim"), self.weight.shape, strict=True))

    def forward(self, x: ArrayLike) -> Tensor:
        return functional.embedding(x, self.weight, **self._options)


class Normalization(_Biased):
    """A weight of ones and a bias of zeros. `amp.decorate` keeps these layers in float32."""

    _weight_name: ClassVar[str] = "weight"
    _ranks: ClassVar[tuple[int, ...]] = ()  # of the inputs that it takes, if that is limited
    weight: Parameter | None

    def __init__(
        self, size: int, weight_attr: AttrLike, bias_attr: AttrLike, name: str | None, **options: Any
    ) -> None:
        check_positive(**{"the number of features": size})
        super().__init__(name, **options)
        self._features = size
        weight = self._create_optional(size, weight_attr, default_initializer=Constant(1))
        setattr(self, self._weight_name, weight)
        self.bias = self._create_optional(size, bias_attr, is_bias=True)

    def _sizes(self) -> dict[str, Any]:
        return {"num_features": self._features}

    def _arguments(self) -> dict[str, Any]:
        return {"weight": getattr(self, self._weight_name), "bias": self.bias, **self._options}

    def forward(self, x: ArrayLike) -> Tensor:
        source = as_tensor(x)
        if self._ranks and source.ndim not in self._ranks:
            ranks = " or ".join(map(str, self._ranks))
            raise ValueError(f"{type(self).__name__} takes {ranks} axes, got shape {source.shape}")
        return type(self)._function(source, **self._arguments())


class LayerNorm(Normalization, function=functional.layer_norm):
    """Normalises the last axes of each sample. Its weight and bias are flat."""

    def __init__(
        self,
        normalized_shape: ShapeLike,
        epsilon: float = 1e-5,
        weight_attr: AttrLike = None,
        bias_attr: AttrLike = None,
        name: str | None = None,
    ) -> None:
        shape = _layout.as_shape(normalized_shape)
        super().__init__(
            math.prod(shape), weight_attr, bias_attr, name, normalized_shape=shape, epsilon=epsilon
        )

    def _sizes(self) -> dict[str, Any]:
        return {}


class GroupNorm(Normalization, function=functional.group_norm):
    """Normalises each group of channels of each sample."""

    def __init__(
        self,
        num_groups: int,
        num_channels: int,
        epsilon: float = 1e-5,
        weight_attr: AttrLike = None,
        bias_attr: AttrLike = None,
        data_format: str = "NCHW",
        name: str | None = None,
    ) -> None:
        check_positive(num_groups=num_groups)
        _check_groups(num_groups, num_channels)
        super().__init__(
            num_channels,
            weight_attr,
            bias_attr,
            name,
            num_groups=num_groups,
            epsilon=epsilon,
            data_format=data_format,
        )

    def _sizes(self) -> dict[str, Any]:
        return {"num_groups": self._options["num_groups"], "num_channels": self._features}


class InstanceNorm2D(Normalization, function=functional.instance_norm):
    """Normalises each channel of each image. Its weight is named `scale`, and it keeps no statistics."""

    _weight_name, _ranks = "scale", (4,)
    scale: Parameter | None

    def __init__(
        self,
        num_features: int,
        epsilon: float = 1e-5,
        momentum: float = 0.9,
        weight_attr: AttrLike = None,
        bias_attr: AttrLike = None,
        data_format: str = "NCHW",
        name: str | None = None,
    ) -> None:
        refuse(momentum=momentum != 0.9 and momentum)
        check_choice("data_format", data_format, "NCHW", "NHWC")
        super().__init__(num_features, weight_attr, bias_attr, name, eps=epsilon, data_format=data_format)


class _BatchNorm(Normalization, function=functional.batch_norm):
    _formats: ClassVar[tuple[str, ...]]  # the default first
    _mean: Tensor
    _variance: Tensor

    def __init__(
        self,
        num_features: int,
        momentum: float = 0.9,
        epsilon: float = 1e-5,
        weight_attr: AttrLike = None,
        bias_attr: AttrLike = None,
        data_format: str | None = None,
        use_global_stats: bool | None = None,
        name: str | None = None,
    ) -> None:
        options: dict[str, Any] = {
            "momentum": momentum,
            "epsilon": epsilon,
            "use_global_stats": use_global_stats,
        }
        if data_format is not None:
            check_choice("data_format", data_format, *self._formats)
            options["data_format"] = data_format
        super().__init__(num_features, weight_attr, bias_attr, name, **options)
        for key, value in (("_mean", 0), ("_variance", 1)):
            statistic = full(num_features, value, self._dtype)
            statistic.name = unique_name(f"{self.full_name()}.w")
            self.register_buffer(key, statistic)

    def _arguments(self) -> dict[str, Any]:
        running = {"running_mean": self._mean, "running_var": self._variance, "training": self.training}
        return super()._arguments() | running


class BatchNorm1D(_BatchNorm):
    """Normalises each feature of [batch, features] or [batch, features, length], as BatchNorm2D does."""

    _ranks, _formats = (2, 3), ("NCL", "NC", "NLC")


class BatchNorm2D(_BatchNorm):
    """Normalises each channel over a batch of images, and keeps `_mean` and `_variance` for inference."""

    _ranks, _formats = (4,), ("NCHW", "NHWC")


class BatchNorm(_BatchNorm):
    """Paddle's older batch norm, for 2 to 5 axes. `act` names an activation to apply after it."""

    _ranks, _formats = (2, 3, 4, 5), ("NCHW", "NHWC")

    def __init__(
        self,
        num_channels: int,
        act: str | None = None,
        is_test: bool = False,
        momentum: float = 0.9,
        epsilon: float = 1e-5,
        param_attr: AttrLike = None,
        bias_attr: AttrLike = None,
        dtype: DTypeLike = "float32",
        data_layout: str = "NCHW",
        in_place: bool = False,
        moving_mean_name: str | None = None,
        moving_variance_name: str | None = None,
        do_model_average_for_mean_and_var: bool = True,
        use_global_stats: bool = False,
        trainable_statistics: bool = False,
    ) -> None:
        if act is not None:
            check_choice("act", act, *_ACTIVATIONS.split())
        fixed = True if use_global_stats else False if trainable_statistics else None
        super().__init__(num_channels, momentum, epsilon, param_attr, bias_attr, data_layout, fixed)
        self._act, self.training = act, not is_test
        self._mean.name = moving_mean_name or self._mean.name
        self._variance.name = moving_variance_name or self._variance.name
        self.to(dtype=compute_dtype(_dtype.as_dtype(dtype)))

    def forward(self, x: ArrayLike) -> Tensor:
        normal = super().forward(x)
        return normal if self._act is None else getattr(functional, self._act)(normal)


_public.list_classes(globals(), but=["Normalization"])
