"""Learning-rate schedules, with Paddle's names, formulas and state. The training loop calls `step`."""

from __future__ import annotations

import bisect
import itertools
import math
import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from paddle_cy import _public
from paddle_cy._typing import ArrayLike
from paddle_cy.nn._options import as_number, check_choice, check_positive, in_range


def _ascending(name: str, epochs: Sequence[int]) -> list[int]:
    if any(first >= second for first, second in itertools.pairwise(epochs)):
        raise ValueError(f"{name} must increase, got {epochs}")
    return list(epochs)


class LRScheduler:
    """The base of the schedules. A subclass defines `get_lr` from `base_lr` and `last_epoch`.

    >>> schedule = pc.optimizer.lr.StepDecay(0.5, step_size=1, gamma=0.5)
    >>> optimizer = pc.optimizer.SGD(schedule, [pc.nn.Parameter([1.0])])
    >>> schedule.step()
    >>> optimizer.get_lr()
    0.25
    """

    def __init__(self, learning_rate: float = 0.1, last_epoch: int = -1, verbose: bool = False) -> None:
        self.base_lr = self.last_lr = in_range("the learning rate", learning_rate)
        self.last_epoch, self.verbose = last_epoch, verbose
        self.step()

    def __call__(self) -> float:
        """The present rate."""
        return self.last_lr

    def get_lr(self) -> float:
        """Computes the rate for `last_epoch`."""
        raise NotImplementedError(f"{type(self).__name__} must define get_lr")

    def step(self, epoch: int | None = None) -> None:
        """Moves to the next epoch, or to the given one."""
        self.last_epoch = self.last_epoch + 1 if epoch is None else epoch
        self._set_rate(self.get_lr())

    def _set_rate(self, rate: float) -> None:
        self.last_lr = rate
        if self.verbose:
            print(f"Epoch {self.last_epoch}: {type(self).__name__} set learning rate to {rate}.")

    def state_keys(self) -> None:
        """Sets `keys` to the names of the attributes that are saved."""
        self.keys = ["last_epoch", "last_lr"]

    def state_dict(self) -> dict[str, Any]:
        """Where the schedule stands. Its settings are not saved."""
        self.state_keys()
        return {key: getattr(self, key) for key in self.keys}

    def _read(self, state_dict: Mapping[str, Any]) -> dict[str, Any]:
        if not isinstance(state_dict, Mapping):
            raise TypeError(f"a schedule's state is a dict, got {type(state_dict).__name__}")
        self.state_keys()
        if missing := [key for key in self.keys if key not in state_dict]:
            raise ValueError(f"the state of {type(self).__name__} lacks {missing}")
        state = {key: state_dict[key] for key in self.keys}
        state |= {key: value.item() for key, value in state.items() if getattr(value, "size", 0) == 1}
        for key in state.keys() & {"last_epoch", "last_lr"}:
            as_number(key, state[key])
        return state

    def set_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Resumes from a `state_dict`. An error changes nothing."""
        vars(self).update(self._read(state_dict))

    set_dict = set_state_dict


class StepDecay(LRScheduler):
    """Multiplies the rate by `gamma` every `step_size` epochs."""

    def __init__(
        self,
        learning_rate: float,
        step_size: int,
        gamma: float = 0.1,
        last_epoch: int = -1,
        verbose: bool = False,
    ) -> None:
        check_positive(step_size=step_size)
        self.step_size, self.gamma = step_size, in_range("gamma", gamma, 1)
        super().__init__(learning_rate, last_epoch, verbose)

    def get_lr(self) -> float:
        return self.base_lr * self.gamma ** (self.last_epoch // self.step_size)


class MultiStepDecay(LRScheduler):
    """Multiplies the rate by `gamma` at each of the epochs in `milestones`."""

    def __init__(
        self,
        learning_rate: float,
        milestones: Sequence[int],
        gamma: float = 0.1,
        last_epoch: int = -1,
        verbose: bool = False,
    ) -> None:
        self.milestones, self.gamma = _ascending("milestones", milestones), in_range("gamma", gamma, 1)
        super().__init__(learning_rate, last_epoch, verbose)

    def get_lr(self) -> float:
        return self.base_lr * self.gamma ** bisect.bisect_right(self.milestones, self.last_epoch)


class PiecewiseDecay(LRScheduler):
    """`values[i]` until the epoch `boundaries[i]`, and the last value after them all."""

    def __init__(
        self, boundaries: Sequence[int], values: Sequence[float], last_epoch: int = -1, verbose: bool = False
    ) -> None:
        if not 0 < len(boundaries) < len(values):
            raise ValueError(f"expected some boundaries and one value more, got {boundaries} and {values}")
        self.boundaries, self.values = list(boundaries), [in_range("a rate", each) for each in values]
        super().__init__(last_epoch=last_epoch, verbose=verbose)

    def get_lr(self) -> float:
        pieces = zip(self.boundaries, self.values, strict=False)
        return next((value for end, value in pieces if self.last_epoch < end), self.values[-1])


class ExponentialDecay(LRScheduler):
    """Multiplies the rate by `gamma` every epoch."""

    def __init__(
        self, learning_rate: float, gamma: float, last_epoch: int = -1, verbose: bool = False
    ) -> None:
        self.gamma = in_range("gamma", gamma, 1)
        super().__init__(learning_rate, last_epoch, verbose)

    def get_lr(self) -> float:
        return self.base_lr * self.gamma**self.last_epoch


class PolynomialDecay(LRScheduler):
    """Falls to `end_lr` over `decay_steps`. With `cycle`, over the next multiple of that many, for ever."""

    def __init__(
        self,
        learning_rate: float,
        decay_steps: int,
        end_lr: float = 0.0001,
        power: float = 1.0,
        cycle: bool = False,
        last_epoch: int = -1,
        verbose: bool = False,
    ) -> None:
        check_positive(decay_steps=decay_steps)
        self.decay_steps, self.cycle = decay_steps, cycle
        self.end_lr, self.power = in_range("end_lr", end_lr), in_range("power", power)
        super().__init__(learning_rate, last_epoch, verbose)

    def get_lr(self) -> float:
        rounds = max(math.ceil(self.last_epoch / self.decay_steps), 1) if self.cycle else 1
        left = max(1 - self.last_epoch / (self.decay_steps * rounds), 0)
        return (self.base_lr - self.end_lr) * math.pow(left, self.power) + self.end_lr


class CosineAnnealingDecay(LRScheduler):
    """Follows a cosine down to `eta_min` at the epoch `T_max`, and then up again."""

    def __init__(
        self,
        learning_rate: float,
        T_max: int,
        eta_min: float = 0,
        last_epoch: int = -1,
        verbose: bool = False,
    ) -> None:
        check_positive(T_max=T_max)
        self.T_max, self.eta_min = T_max, in_range("eta_min", eta_min)
        super().__init__(learning_rate, last_epoch, verbose)

    def get_lr(self) -> float:
        height = (1 + math.cos(math.pi * self.last_epoch / self.T_max)) / 2
        return self.eta_min + (self.base_lr - self.eta_min) * height


class NoamDecay(LRScheduler):
    """The Transformer's: a linear rise over `warmup_steps`, and then the inverse root of the step."""

    def __init__(
        self,
        d_model: int,
        warmup_steps: int,
        learning_rate: float = 1.0,
        last_epoch: int = -1,
        verbose: bool = False,
    ) -> None:
        if not (d_model > 0 and warmup_steps > 0):
            raise ValueError(f"d_model and warmup_steps must be positive, got {d_model} and {warmup_steps}")
        self.d_model, self.warmup_steps = d_model, warmup_steps
        super().__init__(learning_rate, last_epoch, verbose)

    def get_lr(self) -> float:
        rise = min(self.last_epoch / self.warmup_steps, 1)
        return self.base_lr * rise / math.sqrt(self.d_model * max(self.last_epoch, self.warmup_steps))


class LambdaDecay(LRScheduler):
    """The first rate times `lr_lambda(epoch)`."""

    def __init__(
        self,
        learning_rate: float,
        lr_lambda: Callable[[int], float],
        last_epoch: int = -1,
        verbose: bool = False,
    ) -> None:
        if not callable(lr_lambda):
            raise TypeError(f"lr_lambda must be callable, got {lr_lambda!r}")
        self.lr_lambda = lr_lambda
        super().__init__(learning_rate, last_epoch, verbose)

    def get_lr(self) -> float:
        return self.base_lr * as_number("the result of lr_lambda", self.lr_lambda(self.last_epoch))


class LinearWarmup(LRScheduler):
    """Rises from `start_lr` towards `end_lr`. Then comes `learning_rate`: a number, or another schedule."""

    _INNER = "LinearWarmup_LR"

    def __init__(
        self,
        learning_rate: float | LRScheduler,
        warmup_steps: int,
        start_lr: float,
        end_lr: float,
        last_epoch: int = -1,
        verbose: bool = False,
    ) -> None:
        check_positive(warmup_steps=warmup_steps)
        if isinstance(learning_rate, ReduceOnPlateau):
            raise TypeError("ReduceOnPlateau cannot follow a warm-up, which has no metric to give it")
        if not isinstance(learning_rate, LRScheduler):
            learning_rate = in_range("the learning rate", learning_rate)
        self.learning_rate, self.warmup_steps = learning_rate, warmup_steps
        self.end_lr = in_range("end_lr", end_lr)
        self.start_lr = in_range("start_lr", start_lr, self.end_lr)
        super().__init__(start_lr, last_epoch, verbose)

    def get_lr(self) -> float:
        if self.last_epoch < self.warmup_steps:
            return (self.end_lr - self.start_lr) * self.last_epoch / self.warmup_steps + self.start_lr
        if not isinstance(self.learning_rate, LRScheduler):
            return self.learning_rate
        self.learning_rate.step(self.last_epoch - self.warmup_steps)
        return self.learning_rate()

    def state_dict(self) -> dict[str, Any]:
        state = super().state_dict()
        if isinstance(self.learning_rate, LRScheduler):
            state[self._INNER] = self.learning_rate.state_dict()
        return state

    def set_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        state = self._read(state_dict)
        if isinstance(self.learning_rate, LRScheduler):
            self.learning_rate.set_state_dict(state_dict.get(self._INNER, {}))
        vars(self).update(state)

    set_dict = set_state_dict


class ReduceOnPlateau(LRScheduler):
    """Multiplies the rate by `factor` once a metric has not improved for more than `patience` epochs.

    An improvement beats the best value by `threshold`, as a share of it ("rel") or outright ("abs"). After a
    cut, `cooldown` epochs are not looked at. A cut of `epsilon` or less is not made.
    """

    def __init__(
        self,
        learning_rate: float,
        mode: str = "min",
        factor: float = 0.1,
        patience: int = 10,
        threshold: float = 1e-4,
        threshold_mode: str = "rel",
        cooldown: int = 0,
        min_lr: float = 0,
        epsilon: float = 1e-8,
        verbose: bool = False,
    ) -> None:
        self.mode, self.threshold_mode = mode.lower(), threshold_mode.lower()
        check_choice("mode", self.mode, "min", "max")
        check_choice("threshold_mode", self.threshold_mode, "rel", "abs")
        self.factor, self.threshold = in_range("factor", factor, 1), in_range("threshold", threshold)
        self.patience, self.cooldown = operator.index(patience), operator.index(cooldown)
        self.min_lr, self.epsilon = in_range("min_lr", min_lr), in_range("epsilon", epsilon)
        self.base_lr = self.last_lr = in_range("the learning rate", learning_rate)
        self.last_epoch = self.cooldown_counter = self.num_bad_epochs = 0
        self.best: float | None = None
        self.verbose = verbose

    def state_keys(self) -> None:
        self.keys = ["cooldown_counter", "best", "num_bad_epochs", "last_epoch", "last_lr"]

    def get_lr(self) -> float:
        return self.last_lr

    def _improves(self, value: float) -> bool:
        if self.best is None:
            return True
        margin = self.threshold * (self.best if self.threshold_mode == "rel" else 1)
        return value < self.best - margin if self.mode == "min" else value > self.best + margin

    def step(self, metrics: ArrayLike, epoch: int | None = None) -> None:  # type: ignore[override]
        """Ends an epoch whose metric was the one number in `metrics`."""
        value = as_number("metrics", metrics)
        self.last_epoch = self.last_epoch + 1 if epoch is None else epoch
        if self.cooldown_counter > 0:
            self.cooldown_counter -= 1
        elif self._improves(value):
            self.best, self.num_bad_epochs = value, 0
        elif self.num_bad_epochs < self.patience:
            self.num_bad_epochs += 1
        else:
            self.cooldown_counter, self.num_bad_epochs = self.cooldown, 0
            rate = max(self.last_lr * self.factor, self.min_lr)
            if self.last_lr - rate > self.epsilon:
                self._set_rate(rate)


_public.list_classes(globals())
