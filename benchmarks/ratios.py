"""Measures opdiff against baselines, as ratios within one run. Run it on an idle machine."""

import json
import math
import os
import subprocess
import sys
import time
import timeit
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from harness import (
    BUILD,
    HERE,
    OPDIFF,
    Run,
    corpus_lines,
    report,
    run,
    run_named,
    script_figures,
)
from round_trip import round_trip

ROUNDS = 3
# Some lines hang.
PATIENCE = ("--timeout", 30)
UNARY = ("abs", "sin", "cos", "tanh", "exp", "square")
BINARY = ("add", "subtract", "multiply", "maximum")

Call = tuple[str, Sequence[int]]

SMALL_CALLS: list[Call] = [(name, [2 * size]) for size in range(1, 4001) for name in UNARY + BINARY]


def case_line(name: str, shape: Sequence[int]) -> str:
    tensor = f'Tensor({list(shape)},"float32"), '
    return f"paddle.{name}({tensor * (2 if name in BINARY else 1)})"


def seconds_per_case(calls: Sequence[Call], workers: int = 1) -> float:
    done = run((case_line(*call) for call in calls), workers=workers)
    assert [row.verdict for row in done.rows] == ["pass"] * len(calls)
    return done.seconds / len(calls)


def against_bare_calls(work: str, calls: Sequence[Call], target: str) -> None:
    ours = bare = math.inf
    for _ in range(ROUNDS):
        ours = min(ours, seconds_per_case(calls))
        bare = min(bare, script_figures("bare_calls.py", json.dumps(calls))[0] / len(calls))
    report(work, ours / bare, target, f"{ours * 1e6:,.0f} µs a case, bare {bare * 1e6:,.0f} µs")


def small() -> None:
    against_bare_calls("40,000 element-wise cases / bare calls", SMALL_CALLS, "at most 1.15")


def against_frameworks(name: str, done: Run, target: str) -> None:
    parts = ", ".join(f"{part} {seconds:.1f}" for part, seconds in done.profile.items())
    ratio = done.seconds / done.profile["frameworks"]
    report(f"{name} / time in the frameworks", ratio, target, f"{done.seconds:.1f} s: {parts}")


def against_run(work: str, ours: Run, other: Run, target: str) -> None:
    verdicts = {row.case: row.verdict for row in other.rows}
    figures = ", against ".join(
        f"{done.seconds:.1f} s ({done.processor_seconds:.0f} s of processors, "
        f"{done.peak_bytes / 1e6:,.0f} MB)"
        for done in (ours, other)
    )
    differing = Counter(row.api for row in ours.rows if verdicts.get(row.case) != row.verdict)
    details = f"{figures}; other verdicts: {dict(differing)}"
    report(work, ours.seconds / other.seconds, target, details)


def traced() -> None:
    """OPDIFF_EARLIER may name the `opdiff` of another version, to be measured too."""
    if not (lines := corpus_lines("small.txt")):
        return
    one = run(lines, *PATIENCE)
    against_frameworks("small.txt", one, "at most 1.5")
    two = run(lines, *PATIENCE, workers=2)
    against_run("small.txt, one worker / two", one, two, "at least 1.8")
    if earlier := os.environ.get("OPDIFF_EARLIER"):
        other = run(lines, *PATIENCE, program=Path(earlier))
        against_run("small.txt / the earlier version", one, other, "at most 0.6")


def models() -> None:
    if lines := corpus_lines("models.txt"):
        against_frameworks("models.txt", run(lines, *PATIENCE), "at most 1.3")


def by_exec() -> None:
    # The whole file would take an import for each of 600 fresh workers.
    if lines := corpus_lines("small.txt")[::20]:
        forked, started = run(lines, *PATIENCE), run(lines, *PATIENCE, "--wrapper", "env")
        against_run("a twentieth of small.txt, by exec / forked", started, forked, "at most 2")


def large() -> None:
    calls = [("add", [2**rows, 2 ** (24 - rows)]) for rows in range(4)]
    against_bare_calls("add on 16M float32 / bare calls", calls, "at most 1.6")


def kernels() -> None:
    flags = ("--benchmark_format=json", f"--benchmark_repetitions={ROUNDS}")
    output = subprocess.check_output([BUILD / "opdiff_kernel_benchmarks", *flags])
    best: dict[str, float] = {}
    for result in json.loads(output)["benchmarks"]:
        if result["run_type"] == "iteration":
            name = "/".join(result["run_name"].split("/")[:2])
            best[name] = min(best.get(name, math.inf), result["real_time"])
    for dtype in ("float32", "float16", "bfloat16", "float64"):
        ours, reading = best[f"compare/{dtype}"], best[f"read/{dtype}"]
        work = f"speed of comparing 64M {dtype} / reading"
        report(work, reading / ours, "at least 0.8", f"{ours:.1f} ms, reading {reading:.1f} ms")

    ready, generator = np.ones(16 << 20, np.float32), np.random.default_rng(0)
    rounds = timeit.repeat(lambda: generator.random(dtype=np.float32, out=ready), number=10)
    ours, numpy = best["fill/float32"], min(rounds) / 10 * 1e3
    work = "speed of filling 16M float32 / NumPy's"
    report(work, numpy / ours, "at least 5", f"{ours:.1f} ms, NumPy {numpy:.1f} ms")


def workers() -> None:
    one = two = math.inf
    for _ in range(ROUNDS):
        one = min(one, seconds_per_case(SMALL_CALLS))
        two = min(two, seconds_per_case(SMALL_CALLS, workers=2))
    figures = f"{two * 1e6:,.0f} µs a case, one {one * 1e6:,.0f} µs"
    report("speed of two workers / one", one / two, "at least 1.8", figures)


def respawn() -> None:
    deaths = 200
    lines = [f'paddle.planted.exit(Tensor([{size}],"float32"))' for size in range(deaths // 2)]
    ours = importing = math.inf
    for _ in range(ROUNDS):
        # Each case kills two workers, since its crash is confirmed.
        done = run(lines, "--plugin", HERE / "planted.py")
        assert {row.verdict for row in done.rows} == {"crash"}
        ours = min(ours, done.seconds / deaths)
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
        for row in run(lines, "--plugin", HERE / "planted.py", *flags).rows:
            assert row.verdict in ("pass", "mismatch"), row
            found.setdefault(row.api.split(".")[2], []).append(row.verdict == "mismatch")
        for kind, results in found.items():
            shares.setdefault(kind, []).append(f"{sum(results) / len(results):.0%}")
    for kind, cells in {"\nPlanted faults found": list(settings), **shares}.items():
        print(f"{kind:<24}", *(f"{cell:>15}" for cell in cells))


def torch_faults() -> None:
    plugin = HERE / "planted_in_torch.py"
    lines = subprocess.check_output([sys.executable, plugin], text=True).splitlines()
    found, in_float64, alarms = (
        sum(row.verdict == "mismatch" for row in run(lines, *flags).rows)
        for flags in (("--plugin", plugin), ("--plugin", plugin, "--reference", "torch"), ())
    )
    figures = f"{in_float64} by PyTorch's float64; {alarms} without the faults"
    report("faults found in PyTorch's back end", found, f"all {len(lines)}", figures)


def slips() -> None:
    # Importing one of these plants its faults.
    for script in ("planted_rounding.py", "planted_at_edges.py", "planted_for_checks.py"):
        subprocess.run([sys.executable, HERE / script], check=True)


def opinfo() -> None:
    written = subprocess.check_output([OPDIFF, "generate", "--opinfo", "torch.*"], text=True)
    lines = written.splitlines()
    exact, plain = run(lines), run(lines, "--reference", "torch")
    figures = f"{exact.seconds:.1f} s, with float64 {plain.seconds:.1f} s"
    report("OpInfo, exact / PyTorch's float64", exact.seconds / plain.seconds, "at most 2", figures)
    apis = {row.api for row in exact.rows}
    served = {row.api for row in exact.rows if row.reference == "exact"}
    figures = f"{len(served)} of {len(apis)}; {dict(Counter(row.verdict for row in exact.rows))}"
    report("share of its APIs that exact judges", len(served) / len(apis), "at least 0.85", figures)


if __name__ == "__main__":
    run_named(
        small,
        traced,
        models,
        by_exec,
        large,
        kernels,
        workers,
        respawn,
        faults,
        torch_faults,
        slips,
        opinfo,
        round_trip,
    )
