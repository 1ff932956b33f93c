"""The frameworks that a run has imported."""

import gc
import importlib
import os
from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING, Any

from opdiff._frameworks.forking import succeeds_in_fork
from opdiff._frameworks.placement import Placement, Settings
from opdiff._frameworks.registry import FRAMEWORKS, REFERENCE, import_framework, known, support

if TYPE_CHECKING:
    from opdiff._frameworks.accelerator import Accelerator
    from opdiff._frameworks.framework import Framework

DEFAULT_SETTINGS = {
    "amp": False,
    "edge_values": False,
    "compiler": "",
    "device": "cpu",
    "reference_device": "cpu",
    "kernel_fallback": False,
    "tf32": False,
}


def load_subjects(names: Collection[str]) -> "Frameworks":
    """On the CPU, with the default settings."""
    return Frameworks(DEFAULT_SETTINGS, [], names, Placement())


class Frameworks:
    """The adapters of a run, by the framework that a case names."""

    def __init__(
        self, settings: Settings, checks: Sequence[str], names: Collection[str], where: Placement
    ) -> None:
        self.settings = settings
        prefixes = tuple(prefix for name in FRAMEWORKS for prefix in support(name).flag_prefixes)
        # The user's own, before opdiff adds any.
        self.flags = {name: text for name, text in os.environ.items() if name.startswith(prefixes)}
        # Also for those that no case names: a plugin or a table's third party may import one.
        for name in FRAMEWORKS:
            support(name).set_variables(settings, checks, where)
        if where.kind != "cpu" and not settings["tf32"]:
            os.environ.update(NVIDIA_TF32_OVERRIDE="0")

        self.subjects: dict[str, Framework] = {}
        for name in dict.fromkeys([REFERENCE, *known(names)]):
            with support(name).importing(where):
                import_framework(name)
            self.subjects[name] = support(name).adapter(settings)
            if "forward_mode" in checks:
                for module in self.subjects[name].transforms.jvp_modules:
                    importlib.import_module(module)
        from opdiff._frameworks.torch.adapter import Torch, TorchAsReference, warm_up

        self.references: dict[str, Framework] = {
            name: TorchAsReference().reading(support(name).dtype_names) for name in self.subjects
        }
        self.references[REFERENCE] = Torch()
        self.hosts = dict(self.subjects)
        """The subjects on the CPU."""
        self.device_references: dict[str, Framework] = {}
        """These are tried before `references`."""
        self.without_device: set[str] = set()
        """The subjects that cannot use the run's device."""
        self.accelerator: Accelerator | None = None
        if where.kind != "cpu" or where.screen >= 0:
            self._move_to(where)
        warm_up()

    def _move_to(self, where: Placement) -> None:
        """The CPU counts as a device too if it is to screen."""
        from opdiff._frameworks.accelerator import Accelerator
        from opdiff._frameworks.torch.device import TorchAsReferenceOnDevice, device_name

        settings = self.settings
        self.accelerator = accelerator = Accelerator(where, settings)
        moves_subject = settings["device"] == where.kind
        others = self.subjects.keys() - {REFERENCE}
        if others and where.kind in ("cpu", settings["reference_device"]):
            self.device_references = {
                name: TorchAsReferenceOnDevice(accelerator).reading(support(name).dtype_names)
                for name in others
            }
        if not (moves_subject and self.device_references):
            accelerator.share = 0.5
        elif where.screen >= 0 and where.kind in ("gpu", "cpu"):
            # Only there can PyTorch read another framework's memory.
            accelerator.screen = device_name(where.kind, where.screen)
        for name in list(self.subjects) if moves_subject else ():
            if where.kind != "cpu" and name not in where.users:
                self.without_device.add(name)
            elif adapters := support(name).devices().adapters(accelerator):
                self.hosts[name], self.subjects[name] = adapters

    def start_worker(self) -> None:
        """After the fork. No device may be touched before."""
        if not (accelerator := self.accelerator):
            return
        from opdiff._frameworks.torch.device import TorchDevices, set_up

        for adapter in accelerator.adapters:
            adapter.start()
        # Then the device is for a table's third party.
        if not accelerator.adapters and TorchDevices().count(accelerator.placement.kind):
            set_up(accelerator)

    def try_out(self) -> None:
        """Does with the device what a worker's first case would."""
        for adapter in self.accelerator.adapters if self.accelerator else ():
            adapter.try_out()

    def try_device(self) -> None:
        """Does what a worker first does."""
        self.start_worker()
        self.try_out()

    def works_in_fork(self) -> bool:
        """Not once a driver has started, or autograd's threads, even for a card not under test."""
        from opdiff._frameworks.torch.adapter import try_backward

        if any(support(name).has_started() for name in FRAMEWORKS):
            return False

        def attempt() -> None:
            self.try_device()
            try_backward()

        sees_card = self.accelerator or support(REFERENCE).may_have_devices()
        return not sees_card or succeeds_in_fork(attempt)

    def release_memory(self) -> None:
        """After a large case."""
        if self.accelerator:
            self.accelerator.release_caches()
        else:
            gc.collect()

    def environment(self) -> dict[str, Any]:
        """The versions, and the flags that can change a verdict."""
        versions = {name: framework.version() for name, framework in self.subjects.items()}
        return {"versions": versions, "flags": self.flags}
