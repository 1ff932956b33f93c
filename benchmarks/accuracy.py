"""Sweeps the unary operators, and writes the tables of docs/accuracy.md. Run it again to go on."""

import argparse
import json
import platform
import re
import sqlite3
import subprocess
import sys
from collections import defaultdict
from contextlib import closing
from pathlib import Path
from typing import Any

ROOT = Path(__file__).parents[1]
OPDIFF = str(Path(sys.executable).parent / "opdiff")
MARK = "<!-- benchmarks/accuracy.py writes the rest. -->\n"
FRAMEWORKS = {"paddle": "Paddle", "torch": "PyTorch"}
FUNCTIONS = "exp log tanh erf sqrt rsqrt sin cos log1p expm1 reciprocal sigmoid"
ACTIVATIONS = "gelu silu softplus"
COMMONEST = [
    f"{framework}.{name}"
    for name in (*FUNCTIONS.split(), *(f"nn.functional.{a}" for a in ACTIVATIONS.split()))
    for framework in FRAMEWORKS
]
SWEEPS = [
    [*(f"{name}.*" for name in FRAMEWORKS), "--operands", "1", "--dtype", "float16,bfloat16"],
    [*COMMONEST, "--dtype", "float32"],
]
# As in the terminal's table.
LETTERS = {
    "N": ("wrong_nan", "missed_nan"),
    "I": ("wrong_infinity", "missed_infinity"),
    "O": ("early_overflow",),
    "F": ("flushed",),
}
WITHOUT_FIGURES = {"unsupported": "no kernel", "unchecked": "not measured", "error": "raises"}

Row = dict[str, Any]


def cell(row: Row | None, stage: str) -> str:
    if row is None:
        return ""
    found = ((row["details"] or {}).get("ulp") or {}).get(stage)
    if found is None:
        is_cause = row["stage"] == stage or (stage == "forward" and row["stage"] != "backward")
        if is_cause and row["verdict"] != "pass":
            return WITHOUT_FIGURES.get(row["verdict"]) or row["verdict"]
        if "ulp" not in (row["details"] or {}):
            return ""
        return "no gradient" if row["verdict"] == "pass" else "not measured"
    text = "none" if found["max"] is None else f"{found['max']:.4g}".replace("e+0", "e")
    if (found["max"] or 0) > 0.5:
        digits = 9 if "float32" in row["case"] else 5
        text += f" at {found['at'][0]:.{digits}g}"
    failures = [row, *row["details"].get("other_failures", [])]
    if any(one["verdict"] == "mismatch" and one["stage"] == stage for one in failures):
        text = f"**{text}**"
    marks = [mark for mark, kinds in LETTERS.items() if found["apart"].keys() & kinds]
    return f"{text} {''.join(marks)}{'T' * found['in_tail']}".strip().replace("e+", "e")


def name_of(row: Row) -> str:
    name = row["api"].partition(".")[2].replace("nn.functional.", "F.")
    attributes = re.sub(r"Tensor\([^)]*\), ", "", row["case"].partition("(")[2]).strip(", )")
    return f"{name}({attributes})" if attributes else name


def table(rows: list[Row]) -> list[str]:
    namesakes: dict[str, list[dict[str, Row]]] = defaultdict(list)
    for row in sorted(rows, key=lambda row: (len(row["api"]), row["api"])):
        framework = row["api"].partition(".")[0]
        lines = namesakes[row["api"].rpartition(".")[2].replace("_", "")]
        if all(framework in line for line in lines):
            lines.append({})
        next(line for line in lines if framework not in line)[framework] = row
    columns = [(name, stage) for name in FRAMEWORKS for stage in ("forward", "backward")]
    cells = [["Operator", *(f"{FRAMEWORKS[name]} {stage}" for name, stage in columns)]]
    for line in (line for _, lines in sorted(namesakes.items()) for line in lines):
        names = dict.fromkeys(f"`{name_of(line[name])}`" for name in FRAMEWORKS if name in line)
        cells.append([", ".join(names), *(cell(line.get(name), stage) for name, stage in columns)])
    text = [f"| {' | '.join(line)} |" for line in cells]
    return [text[0], "|---" * len(cells[0]) + "|", *text[1:]]


def tables(folder: Path) -> str:
    command = [OPDIFF, "export", str(folder), "--format", "jsonl"]
    rows = list(map(json.loads, subprocess.run(command, capture_output=True).stdout.splitlines()))
    with closing(sqlite3.connect(folder / "results.sqlite")) as store:
        (environment,) = store.execute("SELECT value FROM meta WHERE key='environment'").fetchone()
    versions = json.loads(environment)["versions"]
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    lines = [
        f"Measured on the CPU ({model[1] if model else platform.machine()}), with "
        + " and ".join(f"{title} {versions[name]}" for name, title in FRAMEWORKS.items())
        + "."
    ]
    for dtype in ("float32", "float16", "bfloat16"):
        own = [row for row in rows if f'"{dtype}"' in row["case"]]
        lines += ["", f"## {dtype}", *(["", *table(own)] if own else [])]
        missing = [api for api in COMMONEST if all(row["api"] != api for row in own)]
        if dtype == "float32" and missing:
            lines += ["", f"Not swept yet: {', '.join(f'`{api}`' for api in missing)}."]
    return "\n".join(lines) + "\n"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other flags go to opdiff ulp.")
    parser.add_argument("--out", type=Path, default=ROOT / "runs/accuracy")
    parser.add_argument("--page", type=Path, default=ROOT / "docs/accuracy.md")
    parser.add_argument("--write-only", action="store_true", help="from the rows so far")
    options, flags = parser.parse_known_args()
    for words in [] if options.write_only else SWEEPS:
        command = [OPDIFF, "ulp", *words, "--device", "cpu", "--out", str(options.out), *flags]
        # 1 is for findings.
        if (status := subprocess.run(command).returncode) not in (0, 1):
            return status
    head = options.page.read_text().partition(MARK)[0]
    options.page.write_text(f"{head}{MARK}\n{tables(options.out)}")
    return 0


if __name__ == "__main__":
    sys.exit(main())
