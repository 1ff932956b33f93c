"""Imports the frameworks, with advice where one is missing."""

import importlib
from types import ModuleType
from typing import TYPE_CHECKING

from opdiff._refusal import SetUpError, describe

if TYPE_CHECKING:
    from opdiff._backends.framework import Framework

PACKAGES = {"paddle": "paddlepaddle", "torch": "torch"}


def import_framework(name: str) -> ModuleType:
    try:
        return importlib.import_module(name)
    except Exception as error:
        if isinstance(error, ModuleNotFoundError) and error.name == name:
            problem = f"is not installed; use your own build, or: pip install {PACKAGES[name]}"
        else:
            problem = f"cannot be imported: {describe(error)}"
        raise SetUpError(f"{name} {problem}") from None


def load_subjects(paddle: bool) -> "dict[str, Framework]":
    """PyTorch is always among them, since the records are written with it."""
    import_framework("torch")
    from opdiff._backends.torch_adapter import Torch

    subjects: dict[str, Framework] = {"torch": Torch()}
    if paddle:
        import_framework("paddle")
        from opdiff._backends.paddle_adapter import Paddle

        subjects["paddle"] = Paddle()
    return subjects
