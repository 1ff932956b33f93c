"""Imports the frameworks, with advice where one is missing."""

import gc
import importlib
import os
from collections.abc import Sequence
from types import ModuleType
from typing import TYPE_CHECKING, Any

from opdiff._refusal import SetUpError, describe

if TYPE_CHECKING:
    from opdiff._backends.framework import Framework, Settings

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


def load_subjects(paddle: bool) -> "Frameworks":
    """On the CPU, with the default settings."""
    settings = {"amp": False, "edge_values": False, "compiler": "", "device": "cpu"}
    return Frameworks(settings, [], paddle)


class Frameworks:
    """The adapters of a run, by the framework that a case names."""

    def __init__(self, settings: "Settings", checks: Sequence[str], paddle: bool) -> None:
        self.settings = settings
        # The user's own, before opdiff adds any.
        self.flags = {
            name: value for name, value in os.environ.items() if name.startswith("FLAGS_")
        }
        if "stable" in checks:
            # Paddle's pool would hand out memory that malloc has not poisoned.
            os.environ.update(FLAGS_use_system_allocator="1")
        # A pool of compile processes for each worker would swamp the machine.
        os.environ.setdefault("TORCHINDUCTOR_COMPILE_THREADS", "1")

        # PyTorch is always needed, since the records are written with it.
        import_framework("torch")
        from opdiff._backends.torch_adapter import Torch, TorchForPaddle

        self.subjects: dict[str, Framework] = {"torch": Torch(settings["amp"])}
        self.references: dict[str, Framework] = {"torch": Torch(), "paddle": TorchForPaddle()}
        if paddle:
            import_framework("paddle")
            from opdiff._backends.paddle_adapter import Paddle

            self.subjects["paddle"] = Paddle(settings["amp"], settings["edge_values"])
        self.hosts = self.subjects

    def start_worker(self) -> None:
        """After the fork. No device may be touched before."""

    def release_memory(self) -> None:
        """After a large case."""
        gc.collect()

    def environment(self) -> dict[str, Any]:
        """The versions, and the flags that can change a verdict."""
        versions = {name: framework.version() for name, framework in self.subjects.items()}
        return {"versions": versions, "flags": self.flags}
