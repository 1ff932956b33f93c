"""The test for an error beyond `--max-ulp`, whose input src/checks/ulp.cpp has run last."""

from typing import Any

from opdiff._repro import runtime
from opdiff._repro.passes import ScriptPass
from opdiff._repro.script import Script
from opdiff._repro.source import Code


def ulps_test(script: Script, stage: str | None, beyond: dict[str, Any]) -> list[str]:
    run, source = script.dump.subjects[-1], script.source
    written = ScriptPass(script, run)
    written.forward()
    if stage == "forward":
        value, entry = written.output(0), run.results["outputs"][0]
    else:
        entry = run.start["inputs"][beyond["operand"]]
        value = written.gradient(run.given, beyond["operand"])
    exact, rest = (
        source.literal(complex(*parts) if len(parts) == 2 else float(parts[0]))
        for parts in (beyond["exact"], beyond["exact_rest"])
    )
    wide = "complex" if "complex" in entry["dtype"] else "float"
    return [
        written.function.text("subject", value),
        f"actual = {source.call(runtime.array, Code('subject()'))}.astype({wide})\n"
        f"exact, rest = {exact}, {rest}  # their sum has 30 digits\n"
        f"ulp = {source.literal(float(beyond['ulp']))}  # of {entry['dtype']} there\n"
        "error = np.max(abs(actual - exact - rest) / ulp)\n"
        f"assert error <= {float(beyond['max_ulp'])}, f'{{error}} ulps off'",
    ]
