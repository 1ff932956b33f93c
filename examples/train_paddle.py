"""One training step of a small Paddle model on random data, to try `opdiff trace` on."""

import sys
from typing import Any

import paddle
from paddle import nn

CLASSES = 10
WORDS = 50


class Transformer(nn.Layer):
    def __init__(self, width: int = 16) -> None:
        super().__init__()
        self.embedding = nn.Embedding(WORDS, width)
        layer = nn.TransformerEncoderLayer(width, 2, 2 * width, activation="gelu")
        self.encoder = nn.TransformerEncoder(layer, 2)
        self.head = nn.Linear(width, CLASSES)

    def forward(self, words: Any) -> Any:
        return self.head(self.encoder(self.embedding(words)).mean(axis=1))


def build(name: str) -> tuple[Any, Any, Any]:
    """The model, a batch and an optimiser."""
    paddle.seed(0)
    if name == "resnet18":
        model = paddle.vision.models.resnet18(num_classes=CLASSES)
        optimiser = paddle.optimizer.Momentum(0.01, parameters=model.parameters())
        return model, paddle.randn([2, 3, 64, 64]), optimiser
    if name == "transformer":
        model = Transformer()
        optimiser = paddle.optimizer.AdamW(0.01, parameters=model.parameters())
        return model, paddle.randint(0, WORDS, [2, 6]), optimiser
    sys.exit("usage: train_paddle.py [transformer|resnet18]")


def train(name: str) -> None:
    model, batch, optimiser = build(name)
    labels = paddle.randint(0, CLASSES, [2])
    loss = nn.functional.cross_entropy(model(batch), labels)
    loss.backward()
    optimiser.step()
    print(f"{name}: loss {loss.item():.6f}")


if __name__ == "__main__":
    train(sys.argv[1] if len(sys.argv) > 1 else "transformer")
