"""Measures how opdiff bears millions of cases and billions of elements. Needs 16 GiB of memory."""

import mmap
import tempfile
from pathlib import Path

from harness import (
    BUILD,
    HERE,
    OPDIFF,
    Cost,
    corpus_lines,
    measure,
    report,
    run,
    run_named,
    script_figures,
)

MEGABYTE = 1e6
NAMES = ("abs", "sin", "cos", "tanh", "exp", "square", "sum", "mean")


def distinct_line(number: int, longest: int = 1000) -> str:
    rest, name = divmod(number, len(NAMES))
    rows, columns = divmod(rest, longest)
    return f'paddle.{NAMES[name]}(Tensor([{rows + 1}, {columns + 1}],"float32"), name=None, )'


def supervisor_costs(count: int) -> dict[str, Cost]:
    # Past the console script, which would name the real Python.
    native = HERE.parent / "python/opdiff/_bin/opdiff"
    with tempfile.TemporaryDirectory() as folder:
        cases, out = Path(folder, "cases.txt"), Path(folder, "run")
        with open(cases, "w") as file:
            file.writelines(f"{distinct_line(number)}\n" for number in range(count))
        command = (native, "run", cases, "--out", out, "--device", "cpu", "-j", 4)
        null = {"OPDIFF_PYTHON": str(BUILD / "opdiff_null_worker")}
        return {
            "running": measure(*command, env=null),
            "resuming": measure(*command, env=null),
            "exporting": measure(OPDIFF, "export", out, "--format", "jsonl"),
            "reporting": measure(OPDIFF, "report", out),
            "merging": measure(OPDIFF, "merge", out, "--out", Path(folder, "merged")),
        }


def supervisor() -> None:
    count = 3_000_000
    few, many = supervisor_costs(count // 10), supervisor_costs(count)
    for step, cost in many.items():
        figures = f"{cost.seconds:.1f} s in {cost.peak_bytes / MEGABYTE:.0f} MB"
        ratio = cost.seconds / few[step].seconds
        report(f"{step} 3,000,000 lines / 300,000", ratio, "about 10", figures)
    peak = max(many["running"].peak_bytes, many["resuming"].peak_bytes)
    report("the supervisor's megabytes", peak / MEGABYTE, "under 500", "")
    rate = count / many["running"].seconds / 1000
    report("thousands of cases a second, with null workers", rate, "at least 50", "whole command")


def worker() -> None:
    # The shapes repeat, so that only the number of cases grows.
    lines = [distinct_line(n % 4000, 25).replace("None", f'"n{n}"') for n in range(200_000)]
    with tempfile.NamedTemporaryFile("r") as log:
        for place in (len(lines), 20_000):
            lines.insert(
                place, f'paddle.resident(Tensor([{place // 1000}],"float32"), "{log.name}")'
            )
        done = run(lines, "--plugin", HERE / "resident.py")
        assert {row.verdict for row in done.rows} == {"pass"}
        (first, early), (last, late) = (map(int, text.split()) for text in log)
    assert first == last, "the worker was replaced"
    few, many = (pages * mmap.PAGESIZE / MEGABYTE for pages in (early, late))
    figures = f"{many:.1f} MB, {few:.1f} MB"
    report("a worker's memory after 200,000 cases / 20,000", many / few, "about 1", figures)


def large() -> None:
    if not (lines := corpus_lines("large.txt")):
        return
    ours = run(lines, "--timeout", 60).peak_bytes / MEGABYTE
    bare = max(script_figures("bare_memory.py", "\n".join(lines))) / MEGABYTE
    report(
        "peak memory of large.txt / bare calls",
        ours / bare,
        "at most 1.2",
        f"{ours:,.0f} MB, bare {bare:,.0f} MB",
    )


def huge() -> None:
    size = 2**31 + 5
    lines = [f'paddle.{api}(Tensor([{size}],"uint8"))' for api in ("bitwise_not", "last_is_wrong")]
    done = run(lines, "--plugin", HERE / "last_element.py")
    right, wrong = sorted(done.rows, key=lambda row: row.api)
    assert (right.verdict, wrong.verdict) == ("pass", "mismatch"), done.rows
    assert f"[{size - 1}]" in wrong.message, wrong.message
    report("seconds for 2^31 + 5 bytes", right.seconds, "", wrong.message[:100])

    if not (lines := corpus_lines("huge.txt")):
        return
    # The budget leaves nearly all of them out, so that the skipping alone is timed.
    done = run([*lines, distinct_line(0)], "--memory", 2)
    skipped = [row for row in done.rows if "too large" in row.message]
    slowest = max(row.seconds for row in skipped) * 1e3
    figures = f"{len(skipped)} of {len(lines)} lines, in 2 GiB"
    report("milliseconds for the slowest skip of huge.txt", slowest, "", figures)


if __name__ == "__main__":
    run_named(supervisor, worker, large, huge)
