"""Puts a script together."""

import math
import re
from pathlib import Path
from typing import Any

import numpy as np

from opdiff._catalogue.catalogue import Catalogue
from opdiff._frameworks.paddle import precision_variables
from opdiff._native import Call
from opdiff._repro.devices import device_set_up
from opdiff._repro.dump import Dump
from opdiff._repro.kernels import kernel_set_up
from opdiff._repro.script import Script
from opdiff._repro.source import comment
from opdiff._repro.table_rows import test_for_row
from opdiff._repro.verdicts import Finding, test_for

_LONGEST_LINE = 600

_WATCHDOG = """\
# The work goes on in a child, so that a crash or a hang counts too.
if os.fork():
    status = os.waitstatus_to_exitcode(os.wait()[1])
    sys.exit(0 if status == 64 else f"FAILED (status {status})")"""
_END = 'print("OK")\nsys.exit(64)'


def _used(definitions: list[str], text: str) -> list[str]:
    """Those that the text needs: guesses that were given up have left theirs."""
    kept: list[str] = []
    for definition in reversed(definitions):
        name = re.sub(r"^(def|class) ", "", definition).split("(")[0].split(" ")[0]
        if re.search(rf"(?<![\w.]){name}\b", "\n".join([text, *kept])):
            kept.insert(0, definition)
    return kept


def write_script(request: dict[str, Any], catalogue: Catalogue, settings: dict[str, Any]) -> str:
    finding = Finding(**request)
    script = Script(Dump(Path(finding.dump)), catalogue, settings)
    test = (test_for_row if finding.check == "e2e" else test_for)(finding, script)
    settings = script.settings
    test[:0] = [kernel_set_up(script, finding.line), device_set_up(script, finding.line)]
    body = "\n\n\n".join(filter(None, ["\n".join(script.data), *test]))
    body = "\n\n\n".join([*_used(script.source.definitions, body), body])
    imports = [line for line in sorted(script.source.imports) if f"{line.split()[-1]}." in body]
    if settings["plugins"]:
        imports.append("import runpy")
        if finding.check == "forward_mode":
            framework = catalogue.frameworks.subjects[finding.line.partition(".")[0]]
            imports += [f"import {module}" for module in framework.transforms.jvp_modules]

    environment = script.dump.summary["environment"]
    versions = {**environment["versions"], "numpy": np.__version__}
    kind = f" ({finding.kind})" if finding.kind else ""
    # Python takes an encoding from the first two lines, so they hold no text of the case's.
    header = [
        "# Exits with 1 while the fault is there, and with 0 once it is gone.",
        "#",
        *comment(_cut(finding.line)),
        *comment(f"{finding.verdict}{kind} in {finding.stage}, by the {finding.check} check:"),
        *comment(_cut(finding.headline)),
        "#",
        *comment("Seen with " + ", ".join(f"{name} {v}" for name, v in versions.items())),
        "import os\nimport signal\nimport sys",
    ]
    start = [
        _WATCHDOG,
        f"os.environ.update({_variables(finding, environment, settings)!a})",
    ]
    set_up = [f"signal.alarm({math.ceil(finding.timeout)})"]
    if settings["plugins"]:
        folders = sorted({str(Path(plugin).parent) for plugin in settings["plugins"]})
        set_up[:0] = [
            f"sys.path += {folders!a}",
            f"PLUGINS = [runpy.run_path(path) for path in {settings['plugins']!a}]",
        ]
    parts = ["\n".join(lines) for lines in (header, start, imports, set_up)]
    return "\n\n".join(parts) + f"\n\n\n{body}\n{_END}\n"


def _cut(line: str) -> str:
    return line if len(line) <= _LONGEST_LINE else line[:_LONGEST_LINE] + "..."


def _variables(
    finding: Finding, environment: dict[str, Any], settings: dict[str, Any]
) -> dict[str, str]:
    # The order of a sum, and so its error, depends on the number of threads.
    variables = {"OMP_NUM_THREADS": "1", **environment["flags"]}
    if finding.check == "stable":
        variables["FLAGS_use_system_allocator"] = "1"
    if settings["device"] != "cpu":
        variables["FLAGS_enable_api_kernel_fallback"] = str(int(settings["kernel_fallback"]))
        if not settings["tf32"]:
            variables["NVIDIA_TF32_OVERRIDE"] = "0"
        variables |= precision_variables(settings["device"], settings["tf32"], variables)
    if settings["edge_values"] or not Call(finding.line).is_finite:
        variables.pop("FLAGS_check_nan_inf", None)
    return variables
