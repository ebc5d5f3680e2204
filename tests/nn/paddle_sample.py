"""Networks that Paddle and paddle_cy both build. Run with Paddle installed, it rewrites `samples/`."""

from pathlib import Path

import numpy as np

SAMPLES = Path(__file__).with_name("samples")
IMAGES = np.random.default_rng(0).normal(size=(3, 2, 9, 8)).astype(np.float32)
IDS, LABELS = np.array([[0, 1, 2, 5], [4, 1, 3, 0], [2, 2, 1, 5]]), np.array([0, 2, 1])


def build(nn):
    class Network(nn.Layer):
        def __init__(self):
            super().__init__()
            self.image = nn.Sequential(
                nn.Conv2D(2, 4, 3, padding=[1, 0, 2, 1], groups=2, bias_attr=False),
                nn.BatchNorm2D(4),
                nn.Hardswish(),
                nn.MaxPool2D(3, 2, ceil_mode=True),
                nn.GroupNorm(2, 4),
                nn.Conv2D(4, 3, [2, 3], padding="SAME", bias_attr=False),
                nn.InstanceNorm2D(3),
                nn.GELU(),
                nn.AvgPool2D(3, 2, 1),
                nn.Flatten(),
            )
            self.words = nn.Sequential(nn.Embedding(6, 3, padding_idx=1), nn.LayerNorm([4, 3]), nn.Flatten())
            self.heads = nn.LayerList([nn.Linear(12, 3, bias_attr=False), nn.BatchNorm1D(3), nn.Linear(3, 3)])

        def forward(self, images, ids):
            values = self.image(images) + self.words(ids)
            for head in self.heads:
                values = head(values)
            return values

    return Network()


def train_step(xp, model, optimizer):
    logits = model(xp.to_tensor(IMAGES), xp.to_tensor(IDS))
    xp.nn.CrossEntropyLoss(xp.to_tensor([1.0, 2.0, 0.5]), label_smoothing=0.1)(
        logits, xp.to_tensor(LABELS)
    ).backward()
    optimizer.step()
    optimizer.clear_grad()


def make_optimizer(xp, model):
    return xp.optimizer.Adam(0.05, epsilon=1e-3, parameters=model.parameters())


def write(folder):
    """Saves a network after two steps, with its outputs then and its state one step later."""
    import paddle

    paddle.seed(0)
    model = build(paddle.nn)
    optimizer = make_optimizer(paddle, model)
    for _ in range(2):
        train_step(paddle, model, optimizer)
    paddle.save(model.state_dict(), str(folder / "network.pdparams"))
    paddle.save(optimizer.state_dict(), str(folder / "network.pdopt"))
    model.eval()
    outputs = model(paddle.to_tensor(IMAGES), paddle.to_tensor(IDS)).numpy()
    model.train()
    train_step(paddle, model, optimizer)
    state = {key: value.numpy() for key, value in model.state_dict().items()}
    names = [each.name for each in model.state_dict().values()]
    np.savez(folder / "expected.npz", outputs=outputs, names=names, **state)


if __name__ == "__main__":
    write(SAMPLES)
