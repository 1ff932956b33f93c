"""Waits for the program to import a framework or a kernel's module, and then attaches to it."""

import sys

from . import added

# Importing typing would slow every Python that the program starts.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from importlib.machinery import ModuleSpec
    from types import ModuleType
    from typing import Any

_FRAMEWORKS = ("paddle", "torch")


class _ImportWatcher:
    def __init__(self, folder: str) -> None:
        self._folder = folder
        self._waiting = set(_FRAMEWORKS)
        self._kernel_stems = added.stems()

    def find_spec(self, name: str, path: "Any", target: "Any" = None) -> "ModuleSpec | None":
        if name not in self._waiting and name.rpartition(".")[2] not in self._kernel_stems:
            return None
        for finder in sys.meta_path[sys.meta_path.index(self) + 1 :]:
            spec = hasattr(finder, "find_spec") and finder.find_spec(name, path, target)
            if spec:
                if hasattr(spec.loader, "exec_module"):
                    self._watch(spec.loader, name)
                return spec
        return None

    def _watch(self, loader: "Any", name: str) -> None:
        execute = loader.exec_module

        def exec_module(module: "ModuleType") -> None:
            execute(module)
            if module.__name__ == name and name in self._waiting:
                self.attach(name)
            elif module.__name__ == name:
                self._wrap_kernels(module)

        loader.exec_module = exec_module

    def _wrap_kernels(self, module: "ModuleType") -> None:
        from .kernel_hooks import install
        from .recorder import recorder_for

        recorder = recorder_for(self._folder)
        for apis, path in added.kernels_in(module.__name__, vars(module).get("__file__")):
            try:
                install(module, path, apis, recorder)
            except Exception as error:
                recorder.note_failure(apis[0], error)

    def attach(self, name: str) -> None:
        from importlib import import_module

        from .recorder import recorder_for

        self._waiting.discard(name)
        recorder = recorder_for(self._folder)
        try:
            import_module(f"{__package__}.{name}_hooks").install(sys.modules[name], recorder)
        except Exception as error:
            recorder.note_failure(name, error)


def start(folder: str) -> None:
    added.read(folder)
    watcher = _ImportWatcher(folder)
    sys.meta_path.insert(0, watcher)
    for name in _FRAMEWORKS:
        # A .pth file may have imported it.
        if name in sys.modules:
            watcher.attach(name)
