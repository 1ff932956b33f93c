"""A user's callable on the command line and in a trace, and the benchmark of `opdiff.check`."""

import subprocess
import sys

import pytest
import shared_imports
from runner import ROOT, line, opdiff, run

FAST = """
import torch

class Square(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        ctx.save_for_backward(x)
        return x * x

    @staticmethod
    def backward(ctx, dy):
        return dy * ctx.saved_tensors[0] * 2

class Cube(Square):
    @staticmethod
    def forward(ctx, x):
        ctx.save_for_backward(x)
        return x * x * x

def root(x, shift=0.0):
    return x.sqrt() + shift

class Halver(torch.nn.Module):
    def forward(self, x):
        return x / 2

halve = Halver()

library = torch.library.Library("mine", "DEF")
library.define("negate(Tensor x) -> Tensor")
library.impl("negate", lambda x: 0 - x, "CPU")
"""
PLAIN = """
def square(t):
    return t**2

def cube(t):
    return t**3

def half(t):
    return t * 0.5
"""
LAYER = """
import paddle

class Square(paddle.autograd.PyLayer):
    @staticmethod
    def forward(ctx, x):
        ctx.save_for_backward(x)
        return x * x

    @staticmethod
    def backward(ctx, dy):
        return dy * ctx.saved_tensor()[0] * (2 if dy.shape[0] < 9 else 1)

layer = Square.apply

def plain(x):
    return paddle.pow(x, 2)
"""
PLUGIN = """
from mine.fast import root
from opdiff import Range, op

op("torch.own.root", lambda x, shift=0.0: x**0.5 + shift, x=Range(1, 4))
op("torch.ops.mine.negate", lambda x: -x)
"""
PROGRAM = """
import torch
from mine.fast import Cube, Halver, Square, halve, root

x = torch.ones(2, 3, requires_grad=True)
for _ in range(2):
    y = root(Square.apply(x), shift=1.5)
assert type(halve) is Halver and halve(y).tolist() == Halver()(y).tolist()
assert Cube.apply(y)[0, 0] == 2.5**3
torch.ops.mine.negate.default(torch.ones(4))
"""


@pytest.fixture
def flags(tmp_path):
    (tmp_path / "mine").mkdir()
    files = {"mine/__init__.py": "", "mine/fast.py": FAST, "mine/plain.py": PLAIN}
    files |= {"layers.py": LAYER, "plugin.py": PLUGIN, "program.py": PROGRAM}
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    fast = tmp_path / "mine/fast.py"
    return [
        *("--plugin", tmp_path / "plugin.py"),
        *("--kernel", f"{fast}:Square.apply={tmp_path}/mine/plain.py:square"),
        *("--kernel", "mine.fast:halve=mine.plain:half"),
    ]


def test_a_line_can_call_only_what_was_named(tmp_path, flags):
    flags += ["--kernel", "mine.fast:Cube.apply=mine.plain:cube", "-j1"]
    flags += ["--kernel", f"{tmp_path}/layers.py:layer=plain", "--kernel", "mine.plain:half"]
    expected = {
        line("torch.own.Square.apply", "f32[3,4]"): "pass",
        line("torch.own.halve", "bf16[5]"): "pass",
        line("torch.own.root", "f32[7], shift=2.0"): "pass",
        line("paddle.own.layer", "f32[3]"): "pass",
        line("torch.own.half", "f32[3]"): "unchecked",
        (cube := line("torch.own.Cube.apply", "f32[3]")): "mismatch",
        (layer := line("paddle.own.layer", "f32[9]")): "mismatch",
        line("torch.own.Square.forward", "None, f32[3]"): "unsupported",
        line("torch.own.root.__globals__.clear", ""): "unsupported",
    }
    done = run(tmp_path, expected, *flags)
    assert {row["case"]: row["verdict"] for row in done.rows} == expected, done.output
    assert all(row["gradients_compared"] == 1 for row in done.rows if row["verdict"] == "pass")

    script = tmp_path / "repro.py"
    script.write_text(opdiff("repro", done.folder, done[layer]["id"], "--budget", "0.01").stdout)
    assert subprocess.run([shared_imports.python(), script], capture_output=True).returncode == 1
    (tmp_path / "layers.py").write_text(LAYER.replace("< 9", "< 999"))
    assert subprocess.run([shared_imports.python(), script], capture_output=True).returncode == 0

    again = run(tmp_path, expected, *flags)
    assert "layers.py has changed" in again.output
    assert (again[layer]["verdict"], again[cube]["verdict"]) == ("pass", "mismatch")


@pytest.mark.parametrize(
    ("kernel", "complaint"),
    [
        ("mine/fast.py", "expected FILE.py:NAME or MODULE:NAME"),
        ("mine/fast.py:root=", "expected FILE.py:NAME or MODULE:NAME"),
        ("absent.py:root", "no such file: absent.py"),
        ("mine/fast.py:root=plain", "mine/fast.py has no plain"),
        ("mine/fast.py:root=root", "root cannot be its own reference"),
        ("mine/fast.py:Square", "is a class; name Square.apply"),
    ],
)
def test_a_wrong_name_is_explained(tmp_path, flags, kernel, complaint):
    done = opdiff("run", "--case", "torch.own.root()", "--kernel", kernel, cwd=tmp_path)
    assert done.returncode == 2 and complaint in done.stderr, done.stderr


def test_a_trace_keeps_what_plugins_and_kernels_add(tmp_path, flags):
    output = tmp_path / "trace.txt"
    done = opdiff("trace", "-o", output, *flags, "--", sys.executable, tmp_path / "program.py")
    assert done.returncode == 0, done.stderr
    x = 'Tensor([2, 3],"float32")'
    lines = [
        text for text in output.read_text().splitlines() if ".own." in text or ".mine." in text
    ]
    assert lines == [
        f"torch.own.Square.apply({x})  # 2 calls",
        f"torch.own.root({x}, shift=1.5)  # 2 calls",
        f"torch.own.halve({x})  # 1 call",
        'torch.ops.mine.negate(Tensor([4],"float32",stop_gradient=True))  # 1 call',
    ]
    assert "sqrt" not in output.read_text()
    assert [row["verdict"] for row in run(tmp_path, lines, *flags, "-j1").rows] == ["pass"] * 4


def test_the_benchmark_runs():
    names = ("tree_sum", "halving_sum", "embedding_by_assignment")
    command = [shared_imports.python(), ROOT / "benchmarks/check_kernels.py", *names]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    table = {row[0]: row[1:] for row in map(str.split, done.stdout.splitlines()) if len(row) == 3}
    assert table["opdiff.check"] == ["2", "0"]
    assert table["assert_close"] == table["gradcheck"] == ["0", "0"]
