"""Measures opdiff against baselines, as ratios within one run. Run it on an idle machine.

Usage: ratios.py [NAME...], for some of: small, large, kernels, respawn, faults.
"""

import json
import math
import os
import sqlite3
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import closing
from pathlib import Path

HERE = Path(__file__).parent
OPDIFF = Path(sys.executable).parent / "opdiff"
ROUNDS = 3
SINGLE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1")
UNARY = ("abs", "sin", "cos", "tanh", "exp", "square")
BINARY = ("add", "subtract", "multiply", "maximum")

Call = tuple[str, Sequence[int]]


def case_line(name: str, shape: Sequence[int]) -> str:
    tensor = f'Tensor({list(shape)},"float32"), '
    return f"paddle.{name}({tensor * (2 if name in BINARY else 1)})"


def run(lines: Iterable[str], *flags: object) -> tuple[float, list[tuple[str, str]]]:
    """With one worker: the seconds without start-up, and each line's verdict."""
    with tempfile.TemporaryDirectory() as folder:
        command = [str(word) for word in (OPDIFF, "run", "-", "-j1", "--out", folder, *flags)]
        subprocess.run(command, input="\n".join(lines), text=True, stdout=subprocess.DEVNULL)
        with closing(sqlite3.connect(Path(folder, "results.sqlite"))) as store:
            (seconds,) = store.execute("SELECT value FROM meta WHERE key = 'seconds'").fetchone()
            return float(seconds), store.execute("SELECT api, verdict FROM results").fetchall()


def python(script: str, text: str = "") -> float:
    command = [sys.executable, str(HERE / script)]
    environment = {**os.environ, **SINGLE_THREAD}
    done = subprocess.run(command, input=text, text=True, capture_output=True, env=environment)
    return float(done.stdout.split()[-1])


def report(work: str, ratio: float, target: str, figures: str) -> None:
    print(f"{work:<44} {ratio:>6.2f}  {target:<14} {figures}", flush=True)


def against_bare_calls(work: str, calls: Sequence[Call], target: str) -> None:
    ours = bare = math.inf
    for _ in range(ROUNDS):
        seconds, rows = run(case_line(*call) for call in calls)
        assert [verdict for _, verdict in rows] == ["pass"] * len(calls)
        ours = min(ours, seconds / len(calls))
        bare = min(bare, python("bare_calls.py", json.dumps(calls)) / len(calls))
    report(work, ours / bare, target, f"{ours * 1e6:,.0f} µs a case, bare {bare * 1e6:,.0f} µs")


def small() -> None:
    calls = [(name, [2 * size]) for size in range(1, 4001) for name in UNARY + BINARY]
    against_bare_calls("40,000 element-wise cases / bare calls", calls, "at most 3")


def large() -> None:
    calls = [("add", [2**rows, 2 ** (24 - rows)]) for rows in range(4)]
    against_bare_calls("add on 16M float32 / bare calls", calls, "at most 2.5")


def kernels() -> None:
    program = HERE.parent / "build/dev/opdiff_kernel_benchmarks"
    flags = ("--benchmark_format=json", f"--benchmark_repetitions={ROUNDS}")
    output = subprocess.run([program, *flags], capture_output=True, check=True).stdout
    best: dict[str, float] = {}
    for result in json.loads(output)["benchmarks"]:
        if result["run_type"] == "iteration":
            name = "/".join(result["run_name"].split("/")[:2])
            best[name] = min(best.get(name, math.inf), result["real_time"])
    for dtype in ("float32", "float16", "bfloat16", "float64"):
        ours, reading = best[f"compare/{dtype}"], best[f"read/{dtype}"]
        work = f"speed of comparing 64M {dtype} / reading"
        report(work, reading / ours, "at least 0.6", f"{ours:.1f} ms, reading {reading:.1f} ms")


def respawn() -> None:
    deaths = 200
    lines = [f'paddle.planted.exit(Tensor([{size}],"float32"))' for size in range(deaths // 2)]
    ours = importing = math.inf
    for _ in range(ROUNDS):
        # Each case kills two workers, since its crash is confirmed.
        seconds, rows = run(lines, "--plugin", HERE / "planted.py")
        assert {verdict for _, verdict in rows} == {"crash"}
        ours = min(ours, seconds / deaths)
        start = time.perf_counter()
        code = "import os, paddle, torch; os._exit(0)"
        subprocess.run([sys.executable, "-c", code], check=True, stderr=subprocess.DEVNULL)
        importing = min(importing, time.perf_counter() - start)
    figures = f"{ours * 1e3:.0f} ms, importing {importing:.1f} s"
    report(
        "importing the frameworks / replacing a worker", importing / ours, "at least 30", figures
    )


def faults() -> None:
    names = subprocess.check_output([sys.executable, HERE / "planted.py"], text=True).split()
    shapes = ([7], [257], [16, 33], [4, 9, 100])
    lines = [
        f'paddle.planted.{name}(Tensor({shape},"{dtype}"))'
        for name in names
        for shape in shapes
        for dtype in (["float64"] if name.startswith("float32_inside") else ["float32", "float64"])
    ]
    settings = {
        "atol=rtol=0.01": ("--atol", 0.01, "--rtol", 0.01),
        "default": (),
        "--values edge": ("--values", "edge"),
    }
    shares: dict[str, list[str]] = {}
    for flags in settings.values():
        found: dict[str, list[bool]] = {}
        for api, verdict in run(lines, "--plugin", HERE / "planted.py", *flags)[1]:
            assert verdict in ("pass", "mismatch"), (api, verdict)
            found.setdefault(api.split(".")[2], []).append(verdict == "mismatch")
        for kind, results in found.items():
            shares.setdefault(kind, []).append(f"{sum(results) / len(results):.0%}")
    for kind, row in {"\nPlanted faults found": list(settings), **shares}.items():
        print(f"{kind:<24}", *(f"{cell:>15}" for cell in row))


BENCHMARKS: dict[str, Callable[[], None]] = {
    function.__name__: function for function in (small, large, kernels, respawn, faults)
}

if __name__ == "__main__":
    for wanted in sys.argv[1:] or BENCHMARKS:
        BENCHMARKS[wanted]()
