import pytest
from runner import opdiff

PLUGIN = """
import paddle
from opdiff import Index, Range, op
from opdiff._records.record import RECORDS

op(
    "custom.pick",
    lambda table, rows: [table[rows]],
    table=Range(1, 2),
    rows=Index("table"),
    example="f32[4,5], i64[3]",
)
del RECORDS["paddle.kron"]
"""


@pytest.fixture(scope="module")
def plugin(tmp_path_factory):
    path = tmp_path_factory.mktemp("ops") / "plugin.py"
    path.write_text(PLUGIN)
    return path


def output(*arguments):
    done = opdiff("ops", *arguments)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_lists_the_records(plugin):
    names = output("--plugin", plugin).splitlines()
    assert {"paddle.add", "torch.log", "custom.pick"} <= set(names)
    assert names == sorted(names)


def test_shows_the_record_behind_an_alias():
    text = output("Tensor.__radd__")
    assert text.startswith("paddle.add\n")
    assert {"paddle.Tensor.add_", "paddle._C_ops.add"} <= set(text.split())
    assert "paddle.Tensor.__sub__" not in text


def test_shows_a_plugins_record(plugin):
    assert output("custom.pick", "--plugin", plugin).splitlines() == [
        "custom.pick",
        '  serves       paddle._C_ops._run_custom_op("pick", ...)',
        "  signature    (operator_name, /, table, rows)",
        "  domains      table: value, in [1, 2]",
        "               rows: index, chosen to fit the call",
        f"  reference    {plugin}:8",
        '  example      paddle._C_ops._run_custom_op("pick", Tensor([4,5],"float32"), '
        'Tensor([3],"int64"))',
    ]


def test_lists_operators_without_a_record(plugin):
    names = set(output("--missing", "--plugin", plugin).splitlines())
    # Every other has one.
    assert names == {"paddle.kron", "paddle.Tensor.kron"}


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        (["subtrac"], "paddle.subtrac has no record; similar: paddle.subtract"),
        (["add", "--missing"], "not both"),
        (["--plugin", "absent.py"], "no such file: absent.py"),
    ],
)
def test_bad_usage(arguments, complaint):
    done = opdiff("ops", *arguments)
    assert done.returncode == 2
    assert complaint in done.stderr
