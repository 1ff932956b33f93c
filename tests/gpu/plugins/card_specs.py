"""TestSpecs whose third party must run on the card."""

import torch

__spec__ = {"torch.mm": "Product"}


def product(input, mat2, **kwargs):
    assert input.is_cuda
    return torch.mm(input, mat2)


class Product:
    third_party = product
