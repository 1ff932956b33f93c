"""Gives a script the name by which its line calls the user's kernel."""

from opdiff._catalogue.kernels import NAMESPACE
from opdiff._repro.script import Script
from opdiff._repro.source import attribute


def kernel_set_up(script: Script, line: str) -> str:
    api = line.partition("(")[0].strip()
    if (kernel := script.catalogue.kernels.get(api)) is None:
        return ""
    source, module, plugins = script.source, kernel.module, script.settings["plugins"]
    lines = [f"sys.path.insert(0, {kernel.folder!a})"] if kernel.folder else []
    if module.__spec__ is None:
        head = f"PLUGINS[{plugins.index(module.__file__)}][{kernel.head!a}]"
    else:
        imported = f"{source.dotted('importlib.import_module')}({module.__name__!a})"
        head = attribute(imported, kernel.head)
    namespace = source.dotted(f"{api.partition('.')[0]}.{NAMESPACE}")
    holder = f"{source.dotted('types.SimpleNamespace')}(**{{{kernel.head!a}: {head}}})"
    return "\n".join([*lines, f"{namespace} = {holder}"])
