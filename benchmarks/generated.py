"""How legal, varied and cheap the lines of `opdiff generate` are.

    python benchmarks/generated.py ['paddle.*' 'torch.*'] [-n 20] [--seed 0] [--list]

A line is legal unless its verdict is `invalid`, or its reference refuses what the subject accepts.
"""

import argparse
import re
import resource
import subprocess
from collections import Counter, defaultdict
from collections.abc import Callable
from math import prod
from statistics import mean, median

from harness import OPDIFF, Row, report, run

TENSOR = re.compile(r'Tensor\(\[([\d, ]*)\],"(\w+)"')


def cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def shapes(line: str) -> list[list[int]]:
    return [list(map(int, re.findall(r"\d+", shape))) for shape, _ in TENSOR.findall(line)]


def with_extent(fits: Callable[[int], bool]) -> Callable[[str], bool]:
    return lambda line: any(fits(extent) for shape in shapes(line) for extent in shape)


TRAITS: dict[str, Callable[[str], bool]] = {
    "an extent of 0": with_extent(lambda n: n == 0),
    "an extent of 1": with_extent(lambda n: n == 1),
    "an extent of 9 to 126": with_extent(lambda n: 9 <= n <= 126),
    "an extent of 127 to 1,025": with_extent(lambda n: 127 <= n <= 1025),
    "a longer extent": with_extent(lambda n: n > 1025),
    "a keyword": lambda line: "=" in line,
    "a negative number": lambda line: bool(re.search(r"(?<!e)-\d", line)),
}


def is_illegal(row: Row) -> bool:
    refused = row.reason in ("reference_refuses", "reference_invalid")
    return row.verdict == "invalid" or row.kind == "accepted" or refused


def report_legality(name: str, rows: list[Row], lists: bool) -> None:
    illegal = list(filter(is_illegal, rows))
    verdicts = Counter(row.verdict for row in rows if not is_illegal(row))
    shares = ", ".join(f"{verdict} {n / len(rows):.1%}" for verdict, n in verdicts.most_common())
    report(f"{name}: legal lines, %", 100 * (1 - len(illegal) / len(rows)), "at least 90", shares)
    with_kernel = len(rows) - verdicts["unsupported"]
    share = 100 * (1 - len(illegal) / max(with_kernel, 1))
    report(f"{name}: legal of those with a kernel, %", share, "", f"{with_kernel:,} lines")
    served = {row.api for row in rows if not is_illegal(row) and row.verdict != "unsupported"}
    report(f"{name}: APIs with a legal line that ran", len(served), "", "")
    # An `error` may also be an illegal line, which the reference is too lenient to refuse.
    doubtful = [*illegal, *(row for row in rows if row.verdict == "error")]
    for row in sorted(doubtful, key=lambda row: row.api) if lists else ():
        print(f"  {row.case}  # {row.verdict}: {' '.join(row.message.split())}")


def report_variety(name: str, lines: list[str]) -> None:
    by_api = defaultdict(list)
    for line in lines:
        by_api[line.partition("(")[0]].append(line)
    report(f"{name}: distinct lines, %", 100 * len(set(lines)) / len(lines), "", "")
    facets: dict[str, Callable[[str], object]] = {
        "dtypes": lambda line: tuple(dtype for _, dtype in TENSOR.findall(line)[:1]),
        "ranks": lambda line: tuple(map(len, shapes(line)[:1])),
        "sets of keywords": lambda line: tuple(re.findall(r"(\w+)=", line)),
    }
    for facet, of in facets.items():
        count = mean(len(set(map(of, own))) for own in by_api.values())
        report(f"{name}: {facet} of an API, mean", count, "", "")
    for trait, has in TRAITS.items():
        apis = sum(any(map(has, own)) for own in by_api.values()) / len(by_api)
        share = 100 * sum(map(has, lines)) / len(lines)
        report(f"{name}: lines with {trait}, %", share, "", f"in {apis:.0%} of the APIs")
    sizes = [sum(map(prod, shapes(line))) for line in lines]
    report(f"{name}: elements in a line, median", median(sizes), "", f"at most {max(sizes):,}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("patterns", nargs="*", default=["paddle.*", "torch.*"])
    parser.add_argument("-n", default="20")
    parser.add_argument("--seed", default="0")
    parser.add_argument("--list", action="store_true", help="print the lines that were refused")
    options = parser.parse_args()
    for pattern in options.patterns:
        began = cpu_seconds()
        command = [str(OPDIFF), "generate", pattern, "-n", options.n, "--seed", options.seed]
        lines = subprocess.run(command, stdout=subprocess.PIPE, text=True).stdout.splitlines()
        generating = cpu_seconds() - began
        rows = run(lines, "--device", "cpu", "--timeout", 10).rows
        running = cpu_seconds() - began - generating
        apis = len({row.api for row in rows})
        report(f"{pattern}: APIs", apis, "", f"{len(lines):,} lines")
        report_legality(pattern, rows, options.list)
        report_variety(pattern, lines)
        details = f"{generating:.1f} s and {running:.1f} s of CPU, both with start-up"
        report(f"{pattern}: generating / running", generating / running, "below 0.1", details)


if __name__ == "__main__":
    main()
