"""One training step of a small PyTorch model on random data, to try `opdiff trace` on."""

import sys
from typing import Any

import torch
from torch import nn

CLASSES = 10
WORDS = 50


class Transformer(nn.Module):
    def __init__(self, width: int = 16) -> None:
        super().__init__()
        self.embedding = nn.Embedding(WORDS, width)
        layer = nn.TransformerEncoderLayer(width, 2, 2 * width, 0.0, "gelu", batch_first=True)
        self.encoder = nn.TransformerEncoder(layer, 2)
        self.head = nn.Linear(width, CLASSES)

    def forward(self, words: Any) -> Any:
        return self.head(self.encoder(self.embedding(words)).mean(dim=1))


def convolution(inputs: int, outputs: int, size: int, stride: int) -> Any:
    layer = nn.Conv2d(inputs, outputs, size, stride, size // 2, bias=False)
    return nn.Sequential(layer, nn.BatchNorm2d(outputs))


class Residual(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        stride = outputs // inputs
        self.first = convolution(inputs, outputs, 3, stride)
        self.second = convolution(outputs, outputs, 3, 1)
        self.shortcut = nn.Identity() if stride == 1 else convolution(inputs, outputs, 1, stride)

    def forward(self, x: Any) -> Any:
        return (self.second(self.first(x).relu()) + self.shortcut(x)).relu()


def resnet18() -> Any:
    widths = [64, 64, 64, 128, 128, 256, 256, 512, 512]
    stem = [convolution(3, 64, 7, 2), nn.ReLU(inplace=True), nn.MaxPool2d(3, 2, 1)]
    head = [nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(512, CLASSES)]
    return nn.Sequential(*stem, *map(Residual, widths, widths[1:]), *head)


def build(name: str) -> tuple[Any, Any, Any]:
    """The model, a batch and an optimiser."""
    torch.manual_seed(0)
    if name == "resnet18":
        model = resnet18()
        return model, torch.randn(2, 3, 64, 64), torch.optim.SGD(model.parameters(), 0.01, 0.9)
    if name == "transformer":
        model = Transformer()
        return model, torch.randint(WORDS, (2, 6)), torch.optim.AdamW(model.parameters(), 0.01)
    sys.exit("usage: train_torch.py [transformer|resnet18]")


def train(name: str) -> None:
    model, batch, optimiser = build(name)
    labels = torch.randint(CLASSES, (2,))
    loss = nn.functional.cross_entropy(model(batch), labels)
    loss.backward()
    optimiser.step()
    print(f"{name}: loss {loss.item():.6f}")


if __name__ == "__main__":
    train(sys.argv[1] if len(sys.argv) > 1 else "transformer")
