"""`opdiff generate` with the real frameworks. tests/cpp/generate_test.cpp has the drawing."""

import re
from collections import defaultdict

import pytest
from runner import opdiff, run

PLUGIN = """
import paddle, torch
from opdiff import Index, Range, legal, op

print("a plugin may talk")
paddle.soft_clip = lambda x, limit: limit * paddle.tanh(x / limit)
paddle.running = lambda x: paddle.cumsum(x, 1)
paddle.pick = lambda table, rows: paddle.index_select(table, rows)
paddle.halves = lambda x, axis=0: paddle.chunk(x, 2, axis)
paddle.turn = lambda x, y, flip=False, twice=False: (1 + twice) * paddle.matmul(x, y, flip)

op(
    "turn",
    lambda x, y, flip, twice: (1 + twice) * (x.T if flip else x) @ y * torch.ones(3),
    example="f32[4,5], f32[5,3]",
)
op("soft_clip", lambda x, limit: limit * torch.tanh(x / limit), example="f32[4,5], 2.0")
op("running", lambda x: x.cumsum(1), example="f32[4,5]")
op("pick", lambda table, rows: table[rows], rows=Index("table"), example="f32[4,5], i64[3]")
op(
    "halves",
    lambda x, axis: x.tensor_split(2, axis),
    legal="x: T[put(S, axis, 2 * N)]; axis: axis(S); S: shape(1, 4)",
)
op("custom.twice", lambda x: [2 * x], example="f32[4,5]")
op("bmm", torch.bmm)
legal("torch.tanh", "input: f64[2, N]")
"""
OWN = ["paddle.soft_clip", "paddle.running", "paddle.pick", "paddle.halves", "paddle.turn"]
FAMILIES = [
    "add",
    "Tensor.add_",
    "Tensor.__rsub__",
    "addmm_",
    "pow_",
    "where_",
    "matmul",
    "F.conv2d",
    "F.conv1d_transpose",
    "F.max_pool2d",
    "topk",
    "F.cross_entropy",
    "F.pad",
    "reshape",
    "concat",
    "gather_nd",
    "Tensor.__getitem__",
    "linalg.solve",
    "fft.rfftn",
    "zeros",
    "torch.add",
    "torch.Tensor.sub_",
    "torch.Tensor.__mul__",
    "torch.matmul",
    "torch.F.conv2d",
    "torch.gather",
    "torch.sum",
]


def generate(*arguments):
    done = opdiff("generate", *arguments)
    assert done.returncode == 0, done.stderr
    lines = defaultdict(list)
    for line in done.stdout.splitlines():
        lines[line.partition("(")[0]].append(line)
    return lines


def shapes(line):
    return [re.findall(r"\d+", shape) for shape in re.findall(r"Tensor\(\[(.*?)\]", line)]


def ranks(lines):
    return {len(shapes(line)[0]) for line in lines}


@pytest.fixture(scope="module")
def plugin(tmp_path_factory):
    path = tmp_path_factory.mktemp("generate") / "plugin.py"
    path.write_text(PLUGIN)
    return path


@pytest.fixture(scope="module")
def sample(plugin):
    others = ["custom.*", "bmm", "torch.Tensor.tanh_"]
    return generate(*FAMILIES, *OWN, *others, "-n", 40, "--plugin", plugin)


def test_every_statement_gives_lines():
    # The status would be 1 if a statement were faulty in any of these draws, or never met.
    lines = generate("*", "-n", 12)
    assert {len(own) for own in lines.values()} == {12}
    assert sum(api.startswith("paddle.") for api in lines) >= 750
    assert sum(api.startswith("torch.") for api in lines) >= 550
    assert not {"paddle.Tensor.concat", "paddle._C_ops.abs"} & set(lines)


def test_the_lines_are_legal(sample, plugin, tmp_path):
    lines = [line for api, own in sample.items() if "custom" not in api for line in own[:12]]
    rows = run(tmp_path, lines, "--plugin", plugin, "--forward-only", "--timeout", 30).rows
    refused = [r for r in rows if r["verdict"] == "invalid" or r["kind"] == "accepted"]
    assert [(row["case"], row["message"]) for row in refused] == []
    assert not [r["case"] for r in rows if r["api"] == "paddle.pow_" and r["verdict"] == "error"]
    assert {row["api"] for row in rows if row["verdict"] == "pass"} == {r["api"] for r in rows}


def test_lines_depend_on_the_seed_and_not_on_their_company(sample):
    assert generate("topk", "-n", 5)["paddle.topk"] == sample["paddle.topk"][:5]
    assert not set(generate("topk", "--seed", 1, "-n", 5)["paddle.topk"]) & {*sample["paddle.topk"]}


def test_signatures_give_choices_and_docstrings_dtypes():
    lines = generate("F.mse_loss", "fft.fft", "bitwise_not", "-n", 30)

    def found(api, pattern):
        return set(re.findall(pattern, "".join(lines[f"paddle.{api}"])))

    assert found("nn.functional.mse_loss", r'reduction="(\w+)"') == {"mean", "sum", "none"}
    assert found("fft.fft", r'norm="(\w+)"') == {"forward", "backward", "ortho"}
    assert found("bitwise_not", r'"(\w+)"') == {"bool", "uint8", "int8", "int16", "int32", "int64"}


def test_a_plugins_operators_get_the_same(sample):
    assert ranks(sample["paddle.soft_clip"]) == {0, 1, 2, 3, 4, 5}
    assert ranks(sample["paddle.running"]) == ranks(sample["paddle.pick"]) == {2}
    assert all(len(set(sample[api])) == 40 for api in OWN)
    turn = sample["paddle.turn"]
    assert {shapes(line)[1][1] for line in turn} == {"3"}
    assert set(re.findall(r"\w+=True", "".join(turn))) == {"twice=True"}
    custom = sample["paddle._C_ops._run_custom_op"]
    assert all('("twice", Tensor(' in line for line in custom) and len(ranks(custom)) == 6


def test_a_statement_is_inherited_and_outlives_its_record(sample):
    assert {shapes(line)[0][0] for line in sample["torch.Tensor.tanh_"]} == {"2"}
    assert all(x[2] == y[1] for x, y in map(shapes, sample["paddle.bmm"]))


def test_ops_shows_the_statement():
    assert "legal        x: T[B, M, K]; y: T[B, K, N]" in opdiff("ops", "Tensor.bmm").stdout


def test_big_tensors_come_on_request():
    (line,) = generate("abs", "--big", "-n", 1)["paddle.abs"]
    assert eval("*".join(shapes(line)[0])) > 2**31


@pytest.mark.parametrize(
    ("pattern", "complaint"),
    [
        ("paddle.matmull", "did you mean paddle.matmul?"),
        ("torch.save", "torch.save is not an operator"),
        ("torch.zzz*", "no operator matches torch.zzz*"),
    ],
)
def test_an_unknown_name_is_refused(pattern, complaint):
    done = opdiff("generate", "torch.abs", pattern)
    assert (done.returncode, done.stdout) == (2, "")
    assert complaint in done.stderr
