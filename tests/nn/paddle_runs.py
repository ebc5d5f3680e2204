"""Training runs that Paddle and paddle_cy both make. Run with Paddle installed, it writes their samples."""

from pathlib import Path

import numpy as np

SAMPLE = Path(__file__).with_name("samples") / "runs-paddle-3.3.pdparams"
STEPS = 4  # before the checkpoint, and again after it
METRICS = [3, 2, 2.5, 2.4, 2.6, 1, 1.1, 1.2, 1.3, 1.4, 1.5, 0.5, 0.6, 0.7]

SCHEDULES = {
    "step": lambda lr: lr.StepDecay(0.1, 3, 0.5),
    "multi-step": lambda lr: lr.MultiStepDecay(0.1, [2, 5, 6], 0.5),
    "piecewise": lambda lr: lr.PiecewiseDecay([2, 6], [0.1, 0.05, 0.01]),
    "exponential": lambda lr: lr.ExponentialDecay(0.1, 0.8),
    "polynomial": lambda lr: lr.PolynomialDecay(0.1, 6, 0.01, 2.0),
    "cycling": lambda lr: lr.PolynomialDecay(0.1, 3, cycle=True),
    "cosine": lambda lr: lr.CosineAnnealingDecay(0.1, 5, 0.01),
    "noam": lambda lr: lr.NoamDecay(16, 3, 0.5),
    "lambda": lambda lr: lr.LambdaDecay(0.1, lambda epoch: 1 / (1 + epoch)),
    "warm-up": lambda lr: lr.LinearWarmup(0.05, 6, 0.01, 0.1),
    "warm-up and cosine": lambda lr: lr.LinearWarmup(lr.CosineAnnealingDecay(0.1, 7), 2, 0.0, 0.1),
    "plateau": lambda lr: lr.ReduceOnPlateau(0.1, factor=0.5, patience=1, cooldown=1, min_lr=0.02),
    "rising plateau": lambda lr: lr.ReduceOnPlateau(0.1, "max", 0.5, 2, 0.3, "abs"),
}


def advance(schedule, epoch):
    schedule.step(*[METRICS[epoch]] * (type(schedule).__name__ == "ReduceOnPlateau"))


def groups(model, **last):
    first = {"params": model[0].parameters(), "learning_rate": 0.5, "weight_decay": 0.3}
    return [first, {"params": model[2].parameters(), **last}]


# For each run, its schedule and its optimiser.
RUNS = {
    "sgd": (
        "multi-step",
        lambda xp, rate, model: xp.optimizer.SGD(
            rate, model.parameters(), xp.regularizer.L1Decay(0.1), xp.nn.ClipGradByValue(0.2, -0.1)
        ),
    ),
    "sgd groups": ("lambda", lambda xp, rate, model: xp.optimizer.SGD(rate, groups(model), 0.1)),
    "momentum": (
        "plateau",
        lambda xp, rate, model: xp.optimizer.Momentum(
            rate, 0.8, model.parameters(), True, xp.regularizer.L2Decay(0.1), xp.nn.ClipGradByNorm(0.3)
        ),
    ),
    "momentum groups": (
        "noam",
        lambda xp, rate, model: xp.optimizer.Momentum(rate, 0.9, groups(model, momentum=0.5)),
    ),
    "adam": (
        "warm-up and cosine",
        lambda xp, rate, model: xp.optimizer.Adam(
            rate,
            parameters=model.parameters(),
            weight_decay=0.1,
            grad_clip=xp.nn.ClipGradByGlobalNorm(0.3),
            name="own",
        ),
    ),
    "adam groups": (
        None,
        lambda xp, rate, model: xp.optimizer.Adam(
            rate, parameters=groups(model, beta1=0.5, epsilon=0.01), amsgrad=True
        ),
    ),
    "adamw groups": (
        "polynomial",
        lambda xp, rate, model: xp.optimizer.AdamW(
            rate,
            epsilon=0.01,
            parameters=groups(model, weight_decay=0.0),
            grad_clip=xp.nn.ClipGradByGlobalNorm(0.3),
        ),
    ),
}


class Run:
    def __init__(self, xp, name):
        rng, nn = np.random.default_rng(0), xp.nn
        own = xp.ParamAttr(learning_rate=2.0, regularizer=xp.regularizer.L2Decay(0.5), need_clip=False)
        self.model = nn.Sequential(nn.Linear(3, 4), nn.Tanh(), nn.Linear(4, 2, bias_attr=own))
        for parameter in self.model.parameters():
            parameter.set_value(rng.normal(size=parameter.shape).astype(np.float32))
        self.x, (schedule, make) = xp.to_tensor(rng.normal(size=(5, 3)), "float32"), RUNS[name]
        self.schedule = schedule and SCHEDULES[schedule](xp.optimizer.lr)
        self.optimizer = make(xp, self.schedule or 0.05, self.model)

    def train(self, start):
        for epoch in range(start, start + STEPS):
            (self.model(self.x) - 1).square().mean().backward()
            self.optimizer.step()
            self.optimizer.clear_gradients()
            if self.schedule:
                advance(self.schedule, epoch)
        return np.concatenate([each.numpy().ravel() for each in self.model.parameters()]).tolist()

    def checkpoint(self):
        return {"model": self.model.state_dict(), "optimizer": self.optimizer.state_dict()}

    def resume(self, checkpoint):
        self.model.set_state_dict(checkpoint["model"])
        self.optimizer.set_state_dict(checkpoint["optimizer"])
        return self.train(STEPS)


def rates(lr, name):
    schedule = SCHEDULES[name](lr)
    return [(schedule(), advance(schedule, epoch))[0] for epoch in range(len(METRICS))]


def write(path):
    """Each schedule's rates, and each run's checkpoint with the parameters that it ends on."""
    import paddle

    sample = {"rates": {name: rates(paddle.optimizer.lr, name) for name in SCHEDULES}}
    for name in RUNS:
        with paddle.utils.unique_name.guard():
            halfway, whole = Run(paddle, name), Run(paddle, name)
            halfway.train(0), whole.train(0)
        sample[name] = halfway.checkpoint() | {"end": whole.train(STEPS)}
    paddle.save(sample, str(path))


if __name__ == "__main__":
    write(SAMPLE)
