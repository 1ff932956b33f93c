"""`opdiff e2e`, and `opdiff run` and `lint` on case tables."""

import csv
import io
import json
import zipfile
from types import SimpleNamespace

import numpy as np
import pytest
from runner import PLUGINS, ROOT, export, opdiff

SPECS = PLUGINS / "table_specs.py"
EXAMPLES = ROOT / "examples" / "torch_operators.csv"
QUICK = ("--backend", "cpu", "--pc", "1", "--warmup", "false", "--task-prof=false", "--run", "1")


def row(name, api, shapes="((3,4),)", dtypes="('float32',)", **cells):
    return {
        "testcase_name": name,
        "api_name": api,
        "tensor_view_shapes": shapes,
        "tensor_dtypes": dtypes,
        **cells,
    }


def as_csv(rows):
    text = io.StringIO()
    writer = csv.DictWriter(text, list(dict.fromkeys(key for r in rows for key in r)))
    writer.writeheader()
    writer.writerows(rows)
    return text.getvalue()


def e2e(folder, table, *flags):
    if isinstance(table, list):
        (folder / "table.csv").write_text(as_csv(table))
        table = "table.csv"
    done = opdiff("e2e", "-i", table, "-o", "result.csv", *flags, cwd=folder)
    assert done.returncode in (0, 1), done.stdout + done.stderr
    with open(folder / "result.csv") as file:
        rows = {r["testcase_name"]: r for r in csv.DictReader(file)}
    return SimpleNamespace(status=done.returncode, output=done.stdout, rows=rows, folder=folder)


def batch(name, api, rows, start):
    return row(
        name,
        api,
        f"(({rows},8),)",
        attributes="{'dim':0}" * ("softmax" in api),
        batch_axis="((0,),)",
        batch_slice_info=f"(((({start},{start + 2},1),),),)",
        batch_seed="(((7,),),)",
    )


TWO = "((3,4),(3,4))"
CASES = [
    (row("plain", "torch.add", TWO, attributes="{'alpha':2,'alhpa':3}"), "PASS", "100.0%"),
    (row("=1+1", "torch.abs", remark="@SUM(A1)"), "PASS", "100.0%"),
    (
        row(
            "../up",
            "torch.neg",
            "((4,),)",
            tensor_storage_shapes="((9,),)",
            tensor_view_strides="((2,),)",
            tensor_view_offsets="(1,)",
        ),
        "PASS",
        "100.0%",
    ),
    (
        row("set", "torch.mul", "((2,),(2,))", attributes="{'input':[2,3],'other':5}"),
        "PASS",
        "100.0%",
    ),
    (
        row("out", "torch.mm", "((2,3),(3,2),(2,2))", "'fp16'", output_tensor_indexes="(2,)"),
        "PASS",
        "100.0%",
    ),
    (row("gradient", "torch.mul.backward", TWO), "PASS", "100.0%,100.0%"),
    (
        row("other_api", "torch.square", golden_api="torch.pow", attributes="{'exponent':2}"),
        "PASS",
        "100.0%",
    ),
    (
        row("wrong_api", "torch.abs", golden_api="torch.neg", input_data_ranges="((1,2),)"),
        "FAIL",
        "0.0%",
    ),
    (row("disabled", "torch.abs", golden_api="disable"), "SKIP", "SUPPRESSED"),
    (
        row("numpy_golden", "torch.sub", TWO, attributes="{'alpha':3,'note':'for the spec'}"),
        "PASS",
        "100.0%",
    ),
    (row("wrong_golden", "torch.cos", input_data_ranges="((2,3),)"), "FAIL", "0.0%"),
    (row("wrong_shape", "torch.sin"), "FAIL", "3x4 vs 12"),
    (row("surplus", "torch.aminmax"), "FAIL", "2 vs 1 outputs"),
    (row("raises", "torch.tan"), "FAIL", "GOLDEN_FAILURE"),
    (row("customised", "torch.sqrt", input_data_ranges="((-9,9),)"), "PASS", "100.0%"),
    (row("class", "torch.sort", attributes="{'dim':0}"), "PASS", "100.0%,100.0%"),
    (row("tolerant", "torch.exp"), "PASS", "100.0%"),
    (row("cells_outrank", "torch.exp", precision_tolerances="((0.001,0),)"), "FAIL", "0.0%"),
    (row("compare_yes", "torch.floor", remark="good"), "PASS", "87.5%"),
    (row("compare_no", "torch.floor", remark="bad"), "FAIL", "87.5%"),
    (row("described", "torch.ceil", "", "", width="5"), "PASS", "100.0%"),
    (row("cross", "torch.sinh"), "PASS", "PASS"),
    (row("cross_fails", "torch.cosh"), "FAIL", "FAIL"),
    (row("unstable", "torch.ops.shaky.drift"), "FAIL", "100.0%"),
    (batch("batch_a", "torch.erf", 2, 0), "PASS", "100.0%"),
    (batch("batch_b", "torch.erf", 6, 3), "PASS", "100.0%"),
    (batch("mixing_a", "torch.softmax", 2, 0), "FAIL", "100.0%"),
    (batch("mixing_b", "torch.softmax", 6, 3), "FAIL", "100.0%"),
    (row("tf", "tf.math.abs"), "FAIL", "UNSUPPORTED"),
    (row("onnx", "onnx.13.Abs"), "FAIL", "UNSUPPORTED"),
    (row("npu", "torch_npu.npu_gelu"), "FAIL", "UNSUPPORTED"),
    (row("library", "torch.ops.absent.f"), "FAIL", "UNSUPPORTED"),
    (row("dtype", "torch.abs", dtypes="('hifloat8',)"), "FAIL", "UNSUPPORTED"),
    (row("format", "torch.abs", tensor_formats="('FRACTAL_NZ',)"), "FAIL", "UNSUPPORTED"),
]
INVALID = [
    (row("save", "torch.save", attributes="{'f':'written'}"), "API_PARSE_FAIL"),
    (
        row("save_golden", "torch.abs", golden_api="torch.save", attributes="{'f':'written'}"),
        "API_PARSE_FAIL",
    ),
    (row("foreign", "os.getcwd"), "API_PARSE_FAIL"),
    (row("bad_cell", "torch.abs", "((3,4),"), "CASE_FIELD_AMBIGUOUS"),
    (row("too_many", "torch.abs", TWO), "INPUT_COUNT_EXCEEDED"),
    (row("too_few", "torch.mm"), "TENSOR_COUNT_MISMATCH"),
    (row("no_list", "torch.cat"), "PARAM_TYPE_MISMATCH"),
    (row("bad_value", "torch.sum", attributes="{'dim':'rows'}"), "PARAM_TYPE_MISMATCH"),
    (row("no_attribute", "torch.topk"), "MISSING_REQUIRED_ATTR"),
    (row("no_output", "torch.ops.aten.abs.out"), "MISSING_REQUIRED_OUTPUT"),
    (
        row("two_outs", "torch.abs", "((1,),(1,),(1,))", output_tensor_indexes="(1,2)"),
        "OUTPUT_COUNT_MISMATCH",
    ),
    (row("all_out", "torch.abs", output_tensor_indexes="(0,)"), "ALL_TENSORS_MARKED_OUTPUT"),
    (row("far_out", "torch.abs", output_tensor_indexes="(1,)"), "OUTPUT_INDEX_INVALID"),
]


@pytest.fixture(scope="module")
def mixed(tmp_path_factory):
    rows = [case[0] for case in CASES + INVALID] + [row("crashes", "torch.tanh")]
    flags = ("--backend", "cpu", "--pc", "1", "--plugin", SPECS, "--dl", "3", "--po", "progress")
    return e2e(tmp_path_factory.mktemp("mixed"), rows, *flags, "--dump", "--dump-format", "npy")


@pytest.mark.parametrize(
    ("cells", "status", "precision"), CASES, ids=[c[0]["testcase_name"] for c in CASES]
)
def test_verdicts(mixed, cells, status, precision):
    found = mixed.rows[cells["testcase_name"].replace("=", "'=")]
    assert (found["precision_status"], found["eager_precision"]) == (status, precision), (
        mixed.output
    )


def test_invalid_rows_get_ttks_reasons_and_call_nothing(mixed):
    for cells, reason in INVALID:
        assert mixed.rows[cells["testcase_name"]]["eager_precision"] == reason, cells
    assert not (mixed.folder / "written").exists()


def test_a_crashing_plugin_fails_its_own_case(mixed):
    assert "SIGABRT" in mixed.rows["crashes"]["precision_status"]
    assert mixed.rows["crashes"]["eager_precision"] == "PROFILE_CRASH"
    assert mixed.status == 1


def test_determinism(mixed):
    statuses = [
        mixed.rows[name]["deterministic_status"]
        for name in ("plain", "unstable", "batch_b", "mixing_b")
    ]
    assert statuses == ["PASS", "FAIL", "PASS", "FAIL"]
    assert mixed.rows["batch_b"]["batch_consistency_id"] == "((('7_0_2_1',),),)"


def test_what_the_user_is_told(mixed):
    assert "warning: plain: nothing takes the attribute alhpa" in mixed.output
    assert "attribute note" not in mixed.output
    assert "attribute exponent" not in mixed.output
    assert "of the passes compared the CPU with the same computation" in mixed.output
    assert mixed.rows["'=1+1"]["remark"] == "'@SUM(A1)"
    assert mixed.rows["out"]["golden_source"] == "api (promoted)"
    assert (
        (mixed.folder / "progress").read_text().startswith(f"{len(mixed.rows)}/{len(mixed.rows)}")
    )


def test_kernels_and_memory(mixed):
    (kernel,) = json.loads(mixed.rows["plain"]["eager_kernel_details"])
    assert (kernel["name"], kernel["calls"]) == ("aten::add", 3)
    assert kernel["min"] <= kernel["avg"] <= kernel["max"] <= kernel["total"]
    (log,) = mixed.folder.glob("runs/*/logs/plain.log")
    assert "aten::add" in log.read_text()
    assert "peak memory" in log.read_text()


def test_dumps_hold_what_was_computed(mixed):
    def load(case, name):
        (path,) = mixed.folder.glob(f"dump/{case}/{name}_float32.npy")
        return np.load(path)

    assert load("set", "output_eager_0").tolist() == [10, 15]
    np.testing.assert_allclose(
        load("plain", "output_eager_0"),
        load("plain", "input_0") + 2 * load("plain", "input_1"),
        atol=1e-6,
    )
    assert (load("up-*", "output_eager_0") == -load("up-*", "input_0")[1::2]).all()
    assert (load("gradient", "output_eager_0") == load("gradient", "input_1")).all()
    assert (load("cross", "xpu_numpy_0") == np.sinh(load("cross", "input_0"))).all()


def test_rerun_validates_only_what_did_not_pass(mixed, tmp_path):
    again = e2e(
        tmp_path, mixed.folder / "result.csv", "--rerun", "precision_status", "--validate", *QUICK
    )
    assert again.rows.keys() == {
        n for n, r in mixed.rows.items() if r["precision_status"] != "PASS"
    }
    assert again.rows["wrong_api"]["status"] == "VALID"
    assert list(again.rows["too_few"].values())[2:] == ["INVALID", "TENSOR_COUNT_MISMATCH"]


def test_every_example_passes_against_a_wider_golden(tmp_path):
    done = e2e(tmp_path, EXAMPLES, "--golden-mode", "Promote", *QUICK)
    assert done.status == 0, done.output
    assert len(done.rows) >= 200
    assert "warning" not in done.output


def test_run_gives_rows_every_check(tmp_path):
    (tmp_path / "t.csv").write_text(as_csv([case[0] for case in CASES[:5]]))
    checks = "accuracy,stable,layout,gradient,e2e"
    line = 'torch.sin(Tensor([9],"float16"), )'
    done = opdiff(
        "run",
        "t.csv",
        "--case",
        line,
        "--check",
        checks,
        "--standard",
        "mix_tolerance",
        "--out",
        "o",
        "-j1",
        cwd=tmp_path,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    rows = export(tmp_path / "o")
    assert {r["check"] for r in rows if r["verdict"] == "pass"} == set(checks.split(","))
    assert all(r["verdict"] == "pass" for r in rows if r["check"] == "accuracy")


REPLAYED = [
    row(name, "torch.clamp", "((2,3),None,(2,3))", "'bf16'")
    for name in ("kept", "edited", "stray", "short")
]


@pytest.mark.parametrize(
    "form",
    [
        "bin",
        pytest.param("npy", marks=pytest.mark.slow),
        pytest.param("pt", marks=pytest.mark.slow),
    ],
)
def test_prepare_and_replay(tmp_path, form):
    data = ("--manual-data-dirs", "data", *QUICK)
    prepared = e2e(
        tmp_path, REPLAYED, "--no-prof", "--dump", "in,golden", "--dump-format", form, *data
    )
    assert prepared.rows["kept"]["eager_precision"] == "MANUAL_DATA_PREPARED"
    golden = "golden_0_bfloat16" + "_shape_2x3" * (form == "bin")
    names = [golden, "input_0_bfloat16", "input_1_none", "input_2_bfloat16"]
    assert sorted(path.stem for path in (tmp_path / "data/kept").iterdir()) == names
    (tmp_path / "data/edited/input_0_bfloat16.bin").write_bytes(b"\x20\xc1" * 6)
    (tmp_path / "data/short/input_0_bfloat16.bin").write_bytes(bytes(10))
    (tmp_path / "data/stray/notes.txt").touch()
    pickled = tmp_path / "data/pickled"
    pickled.mkdir()
    (pickled / "input_0_float32.pt").write_bytes(b"cos\nmkdir\n(S'unpickled'\ntR.")

    extra = [row("missing", "torch.abs"), row("pickled", "torch.abs")]
    replayed = e2e(tmp_path, REPLAYED + extra, "--seed", "5", *data)
    precisions = [r["eager_precision"] for r in replayed.rows.values()]
    assert precisions == ["100.0%", "0.0%"] + ["MANUAL_DATA_READ_FAILURE"] * 4
    assert not (tmp_path / "unpickled").exists()


@pytest.mark.slow
def test_a_wrong_graph_leg_fails(tmp_path):
    rows = [
        row("right", "torch.add", TWO),
        row("back", "torch.mul.backward", TWO),
        row("wrong", "torch.sigmoid"),
    ]
    done = e2e(tmp_path, rows, "-c", "-d", "--compiler", "aot_eager", "--plugin", SPECS, *QUICK)
    assert [r["precision_status"] for r in done.rows.values()] == ["PASS", "PASS", "FAIL"]
    legs = [done.rows["wrong"][f"{leg}_precision"] for leg in ("eager", "graph_cst", "graph_dyn")]
    assert legs == ["100.0%", "0.0%", "0.0%"]


@pytest.mark.slow
def test_inductor_is_the_cpus_backend(tmp_path):
    done = e2e(tmp_path, [row("a", "torch.add", TWO)], "-c", "--eager=false", "--backend", "cpu")
    assert done.rows["a"]["precision_status"] == "PASS"
    assert "cpp_fused_add" in done.rows["a"]["graph_cst_kernel_details"]


@pytest.mark.slow
def test_third_parties(tmp_path):
    rows = [row("a", "torch.sinh"), row("b", "torch.sinh")]
    done = e2e(tmp_path, rows, "--plugin", PLUGINS, "--provider", "paddle", "--xpu-perf", *QUICK)
    assert done.status == 0, done.output
    assert done.rows["a"]["xpu_metrics"].startswith("{'paddle': {'status': 'PASS'")

    assert (
        opdiff("record", "table.csv", "--to", "place", "--out", "o", cwd=tmp_path).returncode == 0
    )
    flags = ("--compare", "cross_check", "--third-party-from", "place", *QUICK)
    recorded = e2e(tmp_path, [*rows, row("c", "torch.sinh")], *flags)
    assert [r["eager_precision"] for r in recorded.rows.values()] == [
        "PASS",
        "PASS",
        "GOLDEN_FAILURE",
    ]


def understood(path):
    done = opdiff("lint", "--print", path)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_a_workbook_a_zip_and_utf16_read_like_the_csv(tmp_path):
    rows = list(csv.reader(EXAMPLES.read_text().splitlines()))
    strings = sorted({cell for cells in rows for cell in cells})
    sheet = "".join(
        f'<row r="{r + 3}">'
        + "".join(
            f'<c r="{chr(66 + c)}{r + 3}" t="s"><v>{strings.index(cell)}</v></c>'
            for c, cell in enumerate(cells)
            if cell
        )
        + "</row>"
        for r, cells in enumerate(rows)
    )
    with zipfile.ZipFile(tmp_path / "t.xlsx", "w") as book:
        book.writestr(
            "xl/workbook.xml", '<workbook><sheets><sheet name="S" r:id="a"/></sheets></workbook>'
        )
        book.writestr("xl/_rels/workbook.xml.rels", '<R><Relationship Id="a" Target="s.xml"/></R>')
        items = "".join(f"<si><r><t>{s[:2]}</t></r><r><t>{s[2:]}</t></r></si>" for s in strings)
        book.writestr("xl/sharedStrings.xml", f"<sst>{items}</sst>")
        book.writestr("xl/s.xml", f"<worksheet><sheetData>{sheet}</sheetData></worksheet>")
    with zipfile.ZipFile(tmp_path / "t.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.write(EXAMPLES, "cases/t.csv")
        archive.writestr("__MACOSX/cases/._t.csv", "\0")
    (tmp_path / "t.txt").write_text("".join("\t".join(cells) + "\n" for cells in rows), "utf-16")
    for name in ("t.xlsx", "t.zip", "t.txt"):
        assert understood(tmp_path / name) == understood(EXAMPLES), name
    assert "it has: S" in opdiff("e2e", "-i", tmp_path / "t.xlsx", "--sheet", "T").stderr


@pytest.mark.slow
def test_a_zip_that_unpacks_too_far_is_refused(tmp_path):
    with zipfile.ZipFile(tmp_path / "t.zip", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr("t.csv", bytes(257 << 20))
    done = opdiff("lint", tmp_path / "t.zip")
    assert (done.returncode, "more than 256 MiB" in done.stderr) == (2, True)


@pytest.mark.parametrize(
    "flags",
    [
        ["--super-kernel"],
        ["-b"],
        ["--backend", "npusim"],
        ["--golden-mode", "NPU"],
        ["--config", "c"],
    ],
)
def test_npu_only_flags_are_refused_by_name(flags):
    done = opdiff("e2e", "-i", EXAMPLES, *flags)
    assert done.returncode == 2
    assert flags[0] in done.stderr
    assert "unsupported" in done.stderr
