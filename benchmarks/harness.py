"""What the benchmarks share: running opdiff, and printing a figure."""

import json
import os
import sqlite3
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Mapping
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

HERE = Path(__file__).parent
BUILD = HERE.parent / "build/dev"
OPDIFF = Path(sys.executable).parent / "opdiff"
SINGLE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1")


@dataclass
class Cost:
    seconds: float
    peak_bytes: int
    """Resident, of the largest process."""
    processor_seconds: float
    """Of all its processes."""


def measure(*command: object, env: Mapping[str, str] | None = None) -> Cost:
    began = time.perf_counter()
    words = [str(word) for word in command]
    process = subprocess.Popen(words, stdout=subprocess.DEVNULL, env={**os.environ, **(env or {})})
    _, status, usage = os.wait4(process.pid, 0)
    assert os.waitstatus_to_exitcode(status) in (0, 1), words
    return Cost(
        time.perf_counter() - began, usage.ru_maxrss * 1024, usage.ru_utime + usage.ru_stime
    )


@dataclass
class Row:
    api: str
    verdict: str
    message: str
    seconds: float
    reference: str | None
    case: str
    kind: str | None
    reason: str | None


@dataclass
class Run:
    seconds: float
    """Without start-up."""
    peak_bytes: int
    processor_seconds: float
    profile: dict[str, float]
    rows: list[Row]


def run(lines: Iterable[str], *flags: object, workers: int = 1, program: Path = OPDIFF) -> Run:
    with tempfile.TemporaryDirectory() as folder:
        cases = Path(folder, "cases.txt")
        cases.write_text("\n".join(lines))
        cost = measure(program, "run", cases, "-j", workers, "--out", folder, *flags)
        with closing(sqlite3.connect(Path(folder, "results.sqlite"))) as store:
            meta = dict(store.execute("SELECT key, value FROM meta"))
            # The first release names no reference and no reason.
            reference, reason = ("reference", "reason") if program == OPDIFF else ("NULL", "NULL")
            columns = f"api, verdict, coalesce(message, ''), seconds, {reference}, case_text"
            query = f"SELECT {columns}, kind, {reason} FROM results"
            rows = [Row(*fields) for fields in store.execute(query)]
    return Run(
        float(meta["seconds"]),
        cost.peak_bytes,
        cost.processor_seconds,
        json.loads(meta["profile"]),
        rows,
    )


def script_figures(script: str, text: str) -> list[float]:
    """The numbers on the last line that a script prints, given `text` and one thread."""
    environment = {**os.environ, **SINGLE_THREAD}
    command = [sys.executable, str(HERE / script)]
    done = subprocess.run(command, input=text, text=True, capture_output=True, env=environment)
    assert done.returncode == 0, done.stderr
    return [float(word) for word in done.stdout.splitlines()[-1].split()]


def corpus_lines(name: str) -> list[str]:
    """Empty, with a remark, where there is no copy of the corpus."""
    file = Path(os.environ.get("OPDIFF_CORPUS", HERE.parents[1] / "shared/corpus"), "paddle", name)
    if not file.is_file():
        print(f"{name} is not measured: set OPDIFF_CORPUS to a folder with paddle/{name}")
        return []
    return file.read_text().splitlines()


def report(work: str, figure: float, target: str, details: str) -> None:
    print(f"{work:<48} {figure:>9,.2f}  {target:<16} {details}", flush=True)


def run_named(*benchmarks: Callable[[], None]) -> None:
    """Those that the command line names, or all."""
    by_name = {benchmark.__name__: benchmark for benchmark in benchmarks}
    if not set(sys.argv[1:]) <= set(by_name):
        sys.exit(f"usage: {sys.argv[0]} [NAME...], for some of: {', '.join(by_name)}")
    for name in sys.argv[1:] or by_name:
        by_name[name]()
