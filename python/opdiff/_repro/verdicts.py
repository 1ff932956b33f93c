"""For each way of failing: which passes show it, and the test that raises while it is there."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from opdiff._records.results import flatten
from opdiff._repro import runtime
from opdiff._repro.comparisons import compare
from opdiff._repro.derivatives import test_derivative
from opdiff._repro.devices import require_refusal
from opdiff._repro.dump import Event, Pass
from opdiff._repro.passes import ScriptPass
from opdiff._repro.rounding import Misrounding
from opdiff._repro.script import Script
from opdiff._repro.source import Code, Unwritable
from opdiff._repro.ties import shares_test
from opdiff._repro.ulps import ulps_test
from opdiff._repro.values import ArrayWriter, array_expression, evaluate
from opdiff._worker.process_state import ProcessState


@dataclass(frozen=True)
class Finding:
    number: int
    line: str
    check: str
    dump: str
    verdict: str
    kind: str | None
    stage: str | None
    headline: str
    """For people only."""
    details: dict[str, Any]
    timeout: float

    @property
    def needs_guards(self) -> bool:
        """Contiguous tensors differ from the baseline's only in what lies around them."""
        return "stray_byte" in self.details or self.details.get("layout") == "contiguous"


def test_for(finding: Finding, script: Script) -> list[str]:
    """The script's last blocks."""
    return [*_first_size(script), *_test(finding, script)]


def _first_size(script: Script) -> list[str]:
    """A graph with open shapes is built for the line's own sizes, whichever it fails on."""
    opened = [run for run in script.dump.passes if run.open_shapes]
    opened = [run for run in opened if run.open_shapes == opened[-1].open_shapes]
    if len(opened) < 2:
        return []
    return [_whole_pass(script, opened[0], name="trace"), "trace()"]


def _test(finding: Finding, script: Script) -> list[str]:
    dump, details = script.dump, finding.details
    if not dump.subjects:
        raise Unwritable("the case fails before the subject is called")
    if finding.verdict != "mismatch":
        return _refusal_or_death(finding, script)
    if "switches" in details:
        return _state(script, details["switches"])
    if "beyond" in details:
        return ulps_test(script, finding.stage, details["beyond"])
    if "derivative" in details:
        event = dump.mismatches[details["dump_mismatch"]]
        return test_derivative(script, event, finding.kind, details["derivative"])
    if "dump_mismatch" in details:
        return _disagreement(finding, script, dump.mismatches[details["dump_mismatch"]])
    # A run in float64 may follow the one that failed, as a second opinion.
    last = ([run for run in dump.subjects if not run.start["widened"]] or dump.subjects)[-1]
    if finding.kind == "accepted":
        return _must_raise(script, last)
    if finding.kind == "input_changed":
        guarded = finding.needs_guards
        return [_whole_pass(script, last, guarded=guarded, watched=True), "subject()"]
    if finding.stage == "backward" and any(run.start["widened"] for run in dump.subjects):
        return _finite_differences(script, details)
    if finding.kind == "distribution":
        return _distribution(finding, script)
    raise Unwritable("no pass of the dump shows the mismatch")


def _forward(script: Script, run: Pass, **options: Any) -> ScriptPass:
    written = ScriptPass(script, run, **options)
    written.forward()
    return written


def _whole_pass(
    script: Script, run: Pass, read: bool = False, name: str = "subject", **options: bool
) -> str:
    written = _forward(script, run, **options)
    if run.given:
        written.backward(run.given)
    if read:
        results = Code("[result, gradients]" if run.given else "result")
        written.function.add(script.source.call(runtime.read, results))
    return written.function.text(name)


_ATTEMPT = "try:\n    subject()\nexcept Exception as error:\n    print('Refused:', error)"


def survival_test(finding: Finding, script: Script) -> str:
    """For a call that raised, or ended its worker."""
    # A worker that lived to give its verdict had met an exception.
    if script.dump.summary["verdict"] is not None or finding.verdict == "oom":
        return "subject()"
    return f"# To raise is no crash.\n{_ATTEMPT}"


def _must_raise(script: Script, run: Pass) -> list[str]:
    otherwise = "else:\n    raise AssertionError('the call should have raised')"
    judged = script.source.call(require_refusal, Code("error"))
    return [_whole_pass(script, run), f"{_ATTEMPT}\n    {judged}\n{otherwise}"]


def _refusal_or_death(finding: Finding, script: Script) -> list[str]:
    dump, raised = script.dump, finding.verdict == "error"
    culprits = [run for run in dump.subjects if (run.refusal if raised else run.running)]
    run = (culprits or dump.subjects)[-1]
    if finding.check == "bounds" and run is not dump.subjects[0]:
        return _must_raise(script, run)
    # The call itself returned, or it was opdiff that could not take its result.
    read = not run.running and not (run.refusal and run.refusal["is_exception"])
    function = _whole_pass(script, run, read, guarded=finding.needs_guards)
    return [function, survival_test(finding, script)]


def _state(script: Script, switches: list[str]) -> list[str]:
    """The worker stopped at the pass that changed them."""
    source, readers = script.source, ProcessState(script.catalogue.frameworks).readers
    readings = {}
    for name in switches:
        read = readers.get(name, runtime.float_modes)
        if isinstance(read, partial):
            readings[name] = Code(f"paddle.base.core.globals()[{source.literal(*read.args)}]")
        else:
            readings[name] = Code(source.call(read))
    state = source.literal(readings)
    return [
        _whole_pass(script, script.dump.subjects[-1]),
        f"before = {state}\nsubject()\nnp.testing.assert_equal({state}, before)",
    ]


def _disagreement(finding: Finding, script: Script, event: Event) -> list[str]:
    subject, baseline = (script.dump.passes[event[role]] for role in ("pass", "baseline"))
    if found := finding.details.get("rounding"):
        return Misrounding(script, event, finding.needs_guards, found).blocks()
    at_ties = (
        finding.details.get("fill_id", "").startswith("ties/") and event["stage"] == "backward"
    )
    if at_ties and finding.kind == "value" and not event["tolerance"] and finding.check != "stable":
        return shares_test(script, event)
    if event["index"] is not None:
        return compare(script, event, finding.check, finding.kind, finding.needs_guards)
    wanted = baseline.results["structure"]
    if subject.results["structure"] == wanted:
        return _property(script, subject)
    form = script.source.call(flatten, Code("subject()"), [])
    function = _forward(script, subject).function.text("subject", "result")
    return [function, f"np.testing.assert_equal({form}, {wanted!a})"]


def _property(script: Script, run: Pass) -> list[str]:
    """What must hold of the result does not."""
    return [_forward(script, run).function.text("subject", whole=True), "subject()"]


def _distribution(finding: Finding, script: Script) -> list[str]:
    runs, source = script.dump.subjects, script.source
    results = runs[-1].results
    if "repeatable" in finding.details:
        written = _forward(script, runs[-1])
        entries = enumerate(results["outputs"][: results["structure"].count("_")])
        arrays = [source.call(runtime.array, Code(written.output(i))) for i, x in entries if x]
        function = written.function.text("subject", f"[{', '.join(arrays)}]")
        return [function, "np.testing.assert_equal(subject(), subject())"]
    if finding.check == "stable":
        written = _forward(script, runs[-1])
        draw = f"torch.rand(4, device={written.framework.device!a}).tolist()"
        return [
            written.function.text("subject"),
            f"subject()\nactual = {draw}\ntorch.manual_seed({runs[-1].start['seed']})\n"
            f"assert actual == {draw}, 'the call draws random numbers'",
        ]
    if not (found := finding.details.get("draws")):
        return _property(script, runs[-1])
    written = ScriptPass(script, runs[-1])
    written.forward(seed=Code("seed"))
    index = max(i for i, label in enumerate(results["labels"]) if label == found["label"])
    draws = source.call(runtime.array, Code(written.output(index)))
    is_complex = "complex" in results["outputs"][index]["dtype"]
    seeds = np.array(list(dict.fromkeys(run.start["seed"] for run in runs[1:])))
    share, gap = found["expected_share"], found["allowed_gap"]
    return [
        written.function.text("subject", f"{draws}.ravel(){'.view(float)' * is_complex}", "seed"),
        f"seeds = {array_expression(seeds, {'dtype': 'int64'}, source)}\n"
        "draws = np.concatenate([subject(int(seed)) for seed in seeds])\n"
        f"actual = np.mean(draws <= {source.literal(float(found['at_most']))})\n"
        f"np.testing.assert_allclose(actual, {share}, rtol=0, atol={gap})",
    ]


def _finite_differences(script: Script, details: dict[str, Any]) -> list[str]:
    centre = next(run for run in script.dump.subjects if run.start["widened"])
    source, written = script.source, _forward(script, centre)
    if "input" not in details:
        leaves = range(centre.results["structure"].count("_"))
        tests = [source.call(runtime.in_graph, Code(written.output(i))) for i in leaves]
        function = written.function.text("subject", " or ".join(tests))
        return [function, "assert subject(), 'the result is cut off from the graph'"]
    index = details["input"]
    gradient, values = written.gradient(centre.given, index), written.inputs[index].values
    if not (found := details.get("differences")):
        return [
            written.function.text("subject", source.call(runtime.array, Code(gradient))),
            f"assert (subject().shape, subject().dtype) == ({values}.shape, {values}.dtype)",
        ]
    outputs = ", ".join(map(written.output, written.given))
    weights = [Code(given.values) for given in written.given.values()]
    names = map(Code, ("subject", values, "direction"))
    scale = "max(np.linalg.norm(terms), abs(expected))"
    return [
        written.function.text("subject", f"[{outputs}], {gradient}", values),
        f"direction = {_direction(script, centre, index, found)}\n"
        f"terms = (np.conj({source.call(runtime.array, Code(f'subject({values})[1]'))})"
        " * direction).real\n"
        f"expected = {source.call(runtime.slope, *names, found['step'], weights)}\n"
        f"allowed = {found['tolerance']} * {scale} + {found['doubt']}\n"
        "# Backward against finite differences, along the direction.\n"
        "np.testing.assert_allclose(terms.sum(), expected, rtol=0, atol=allowed)",
    ]


def _direction(script: Script, centre: Pass, index: int, found: dict[str, Any]) -> str:
    """That in which the input was last moved. Further oracles may have had passes since."""
    dump, source, entry = script.dump, script.source, centre.start["inputs"][index]
    moves = (
        dump.load(run.start["inputs"][index]) - dump.load(entry) for run in dump.subjects[::-1]
    )
    moved = next(move for move in moves if (abs(move) > 0).any())
    moved = np.asarray(moved / np.abs(moved).max())
    origin = {"dtype": entry["dtype"], "key": found["key"], "recipe": found["recipe"]}
    writer = ArrayWriter(entry["dtype"], moved.dtype, source)
    drawn = evaluate(writer.drawn(found["key"], moved.size, found["recipe"]), source)
    drawn = drawn.reshape(moved.shape)
    # For a Hermitian input it was made symmetric.
    as_drawn = np.allclose(abs(drawn) / np.abs(drawn).max(), abs(moved), rtol=1e-5)
    return array_expression(drawn if as_drawn else moved, origin, source)
