"""A forward float32 sweep on one worker, beside PyTorch's bare calls and a plain MPFR loop.

All in seconds of CPU. Neither side's start-up is counted. The bare calls are the
operator on every input in float32 and in float64, into ready buffers; making inputs is not timed.
"""

import argparse
import os
import subprocess
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import torch
from harness import BUILD, OPDIFF, report

OPERATORS = ["exp", "log", "tanh", "erf", "sigmoid"]
BLOCK = 1 << 16


def bare_seconds(name: str, every: int) -> float:
    function, first_block = getattr(torch, name), torch.arange(BLOCK, dtype=torch.int32)
    results = torch.empty(BLOCK), torch.empty(BLOCK, dtype=torch.float64)
    starts = range(-(1 << 31), 1 << 31, BLOCK * every)
    seconds = 0.0
    for start in starts:
        narrow = (first_block + start).view(torch.float32)
        wide = narrow.double()
        began = time.thread_time()
        function(narrow, out=results[0])
        function(wide, out=results[1])
        seconds += time.thread_time() - began
    return seconds * (1 << 32) / (len(starts) * BLOCK)


def _children(pid: int) -> list[int]:
    return list(map(int, Path(f"/proc/{pid}/task/{pid}/children").read_text().split()))


def _heap_bytes(pid: int) -> int:
    return int(Path(f"/proc/{pid}/status").read_text().split("RssAnon:")[1].split()[0]) * 1024


def _added_bytes(supervisor: int) -> int:
    """The supervisor's, and what the workers hold beyond the template with the frameworks."""
    return _heap_bytes(supervisor) + sum(
        max(_heap_bytes(worker) - _heap_bytes(template), 0)
        for template in _children(supervisor)
        for worker in _children(template)
    )


def sweep_cost(name: str, *narrowing: str) -> tuple[float, int]:
    """Seconds, and the peak of the added bytes."""
    with tempfile.TemporaryDirectory() as folder:
        flags = ["--dtype", "float32", "--forward-only", "--device", "cpu", "-j", "1"]
        before, peak = os.times(), 0
        command = [str(OPDIFF), "ulp", f"torch.{name}", *flags, *narrowing, "--out", folder]
        process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
        while process.poll() is None:
            # A process may end meanwhile.
            with suppress(OSError, IndexError):
                peak = max(peak, _added_bytes(process.pid))
            time.sleep(0.05)
        assert process.returncode in (0, 1), command
    after = os.times()
    seconds = after.children_user + after.children_system
    return seconds - before.children_user - before.children_system, peak


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("operators", nargs="*", default=OPERATORS)
    parser.add_argument(
        "--every", type=int, default=1, help="time the bare calls on one block of 65,536 in so many"
    )
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    sample = f" from 1 block in {arguments.every}" if arguments.every > 1 else ""
    start_up = sweep_cost("exp", "--range", "1,1")[0]
    for name in arguments.operators:
        bare = bare_seconds(name, arguments.every)
        seconds, added = sweep_cost(name)
        seconds -= start_up
        mpfr = float(subprocess.check_output([BUILD / "opdiff_mpfr_loop", name]))
        details = (
            f"{seconds:.1f} s after {start_up:.1f} to start, {added / 1e6:.0f} MB; "
            f"bare {bare:.1f} s{sample}; "
            f"MPFR {mpfr:,.0f} s from a sample, {mpfr / seconds:,.0f} times as long"
        )
        report(f"sweep of {name} / bare calls", seconds / bare, "at most 2", details)


if __name__ == "__main__":
    main()
