"""Accelerators: a Paddle plug-in whose memory is the host's, and stand-ins for drivers' tools."""

import importlib.util
import os
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
from runner import PLUGINS, ROOT, line, opdiff, run
from scripts import run_scripts

FIXTURES = ROOT / "tests" / "fixtures"
NATIVE = ROOT / "python" / "opdiff" / "_bin" / "opdiff"
FLASH_IN_FLOAT = "XPU_PADDLE_FA_TGEMM_FLOAT"
WITH_PLUGIN = ("--plugin", PLUGINS / "on_devices.py")


def compile_library(source, library, *flags):
    compiler = os.environ.get("CXX", "c++")
    # Several tests build one source in folders of their own, so ccache gets relative paths.
    relative = os.path.relpath(source, library.parent)
    for command in (
        ["ccache", compiler, "-std=c++17", "-w", "-fPIC", *flags, "-c", relative, "-o", "part.o"],
        [compiler, "-shared", "part.o", *flags, "-o", library],
    ):
        subprocess.run(command, check=True, cwd=library.parent)


def build_device(folder, name):
    """The environment in which Paddle has the fixture's two devices, under `name`."""
    paddle = Path(importlib.util.find_spec("paddle").origin).parent
    source = folder / "device.cc"
    source.write_text((FIXTURES / "hostmem_device.cc").read_text().replace("hostmem", name))
    compile_library(
        source,
        folder / "device.so",
        *("-DPADDLE_WITH_CUSTOM_DEVICE", "-DPADDLE_WITH_CUSTOM_KERNEL"),
        *(f"-I{paddle}/include", f"-I{paddle}/include/third_party"),
        *(f"-L{paddle}/libs", "-lphi_core", f"-Wl,-rpath,{paddle}/libs"),
    )
    return {"CUSTOM_DEVICE_ROOT": str(folder), "CUDA_VISIBLE_DEVICES": "", "NOTES": str(folder)}


def script(path, text):
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)
    return path


def smi_tool(folder, name, used_mebibytes):
    """The PATH on which `name` prints a table of devices with 1 GiB each."""
    rows = "".join(
        f"|   {index}  Model X{index}      N/A  | 00000000:0{index}:00.0 |\n"
        f"| 38%  41C  N/A  86W / 400W |  {used}MiB / 1024MiB |  0%  |\n+------+\n"
        for index, used in enumerate(used_mebibytes)
    )
    processes = "| Processes: |\n|   7  N/A  4242  python  12MiB / 99MiB |\n"
    script(folder / name, f"cat <<'END'\n| Driver Version: 5.0 |\n{rows}{processes}END")
    return f"{folder}{os.pathsep}{os.environ['PATH']}"


def notes(env, name):
    return (Path(env["NOTES"]) / name).read_text().splitlines()


@pytest.fixture(scope="module")
def hostmem(tmp_path_factory):
    return build_device(tmp_path_factory.mktemp("hostmem"), "hostmem")


@pytest.fixture(scope="module")
def nvml(tmp_path_factory):
    folder = tmp_path_factory.mktemp("nvml")
    compile_library(FIXTURES / "nvml.cc", folder / "libnvidia-ml.so.1")
    return {"LD_LIBRARY_PATH": str(folder), "CUDA_DEVICE_ORDER": "PCI_BUS_ID"}


def unary(name, fields=""):
    return f'paddle.{name}(Tensor([3,5],"float32"{fields}), )'


RIGHT = [
    unary("exp"),
    unary("exp", ",is_contiguous=False,strides=[1,3]"),
    line("paddle.exp", "f64[]"),
    line("paddle.exp", "f32[0,5]"),
]
UNWRITTEN = unary("floor", ",stop_gradient=True")
ON_CPU = unary("abs", ",place=Place(cpu)")
OF_TORCH = line("torch.exp", "f32[3]")
WHERE = line("paddle.planted.where", "f32[1]")


@pytest.fixture(scope="module")
def by_default(tmp_path_factory, hostmem):
    lines = [*map(unary, ["sin", "cos", "ceil", "abs"]), UNWRITTEN, ON_CPU, *RIGHT]
    flags = ("--check", "accuracy,device,stable", "--workers-per-device", 2)
    return run(tmp_path_factory.mktemp("default"), lines, *flags, env=hostmem)


def test_the_default_is_every_device_of_the_accelerator(by_default):
    assert {row["device"] for row in by_default.rows} == {"hostmem"}
    assert "4 workers" in by_default.output


@pytest.mark.parametrize("check", ["accuracy", "device", "stable"])
def test_a_right_kernel_passes_forward_and_backward(by_default, check):
    for case in RIGHT:
        row = by_default.row(case, check)
        assert (row["verdict"], row["gradients_compared"]) == ("pass", 1), row


@pytest.mark.parametrize("check", ["accuracy", "device"])
def test_a_wrong_tail_is_found(by_default, check):
    row = by_default.row(unary("sin"), check)
    assert (row["verdict"], row["kind"]) == ("mismatch", "value")
    assert "7 of 15 elements" in row["message"]


def test_a_late_fault_is_laid_to_the_call_that_caused_it(by_default):
    row = by_default.row(unary("cos"), "device")
    assert (row["verdict"], row["stage"], row["side"]) == ("crash", "forward", "subject")
    assert {row["case"] for row in by_default.rows if row["verdict"] == "crash"} == {unary("cos")}
    assert "flaky" not in {row["verdict"] for row in by_default.rows}


def test_running_out_of_device_memory_is_oom(by_default):
    assert by_default.row(unary("ceil"), "device")["verdict"] == "oom"


def test_a_missing_kernel_is_named_and_does_not_run_on_the_cpu(by_default):
    row = by_default.row(unary("abs"), "device")
    assert row["verdict"] == "unsupported"
    assert "`abs`" in row["message"]
    assert "float32" in row["message"]


def test_a_tensor_can_be_put_on_the_cpu(by_default):
    assert by_default.row(ON_CPU, "accuracy")["verdict"] == "pass"
    assert by_default.row(ON_CPU, "device")["verdict"] == "skipped"


def test_unwritten_device_memory_shows(by_default):
    row = by_default.row(UNWRITTEN, "stable")
    assert row["verdict"] == "mismatch"
    # The two poisons, as float32.
    assert "(8.4570174e+37, expected -1.6947395e+38)" in row["message"]


@pytest.mark.slow
def test_a_named_device_with_autocast_and_fallback_that_cannot_be_forked(tmp_path, hostmem):
    env = {**hostmem, "HOSTMEM_NO_FORK": "1", "NOTES": str(tmp_path)}
    product = line("paddle.matmul", "f32[4,8], f32[8,3]")
    flags = ("--device", "hostmem:1", "--amp", "--kernel-fallback", "--forward-only")
    checks = ("--check", "accuracy,device", "--record-errors", *WITH_PLUGIN)
    done = run(tmp_path, [WHERE, product, unary("abs"), OF_TORCH], *flags, *checks, env=env)
    assert notes(env, "where")[0] == "1"
    assert set(notes(env, "variables")) == {"0"}
    assert set(notes(env, "arguments")) == {"4"}, "a worker by exec has two descriptors more"
    assert done.row(product, "accuracy")["verdict"] == "pass"
    assert done.row(product, "device")["verdict"] == "pass"
    assert "float16" in opdiff("show", done.folder, done.row(product, "device")["id"]).stdout
    for check in ("accuracy", "device"):
        row = done.row(unary("abs"), check)
        assert row["verdict"] == "unchecked"
        assert "the device left the kernel `abs` for float32 to the CPU" in row["message"]
    assert done.row(OF_TORCH, "accuracy")["verdict"] == "unsupported"


@pytest.mark.slow
def test_workers_are_pinned_and_wait_for_the_memory_that_a_tool_reports(tmp_path):
    env = build_device(tmp_path, "iluvatar_gpu")
    env |= {"PATH": smi_tool(tmp_path, "ixsmi", [0, 0, 0, 1000]), "CUDA_VISIBLE_DEVICES": "2,3"}
    crowded, huge = line("paddle.exp", "f32[4000000]"), line("paddle.exp", "f32[80000000]")
    flags = ("--device", "iluvatar_gpu:1", "--device-wait", 0.2, "--memory", 8, *WITH_PLUGIN)
    done = run(tmp_path, [WHERE, crowded, huge], *flags, env=env)
    assert notes(env, "where") == ["3"]
    assert notes(env, "arguments") == ["2"]
    assert done[crowded]["verdict"] == done[huge]["verdict"] == "skipped"
    assert "no room on the device" in done[crowded]["message"]
    assert "too large for this device" in done[huge]["message"]


@pytest.mark.slow
def test_a_sanitizers_error_is_laid_to_its_case(tmp_path):
    sanitizer = script(
        tmp_path / "a sanitizer",
        '"$@"\ntest -f "$NOTES/astray" || exit 0\ncat "$NOTES/astray"; rm "$NOTES/astray"; exit 86',
    )
    astray = line("torch.cos", "f32[3]")
    flags = ("--wrapper", f"'{sanitizer}'", "--wrapper-error", 86, "-j1", *WITH_PLUGIN)
    done = run(tmp_path, [OF_TORCH, astray], *flags, env={"NOTES": str(tmp_path)})
    assert (done[OF_TORCH]["verdict"], done[OF_TORCH]["reference"]) == ("pass", "exact")
    assert done[astray]["verdict"] == "crash"
    assert "Invalid __global__ write" in done[astray]["message"]


@pytest.mark.slow
def test_a_device_that_the_framework_cannot_use(tmp_path, nvml):
    env = {**nvml, "CUDA_VISIBLE_DEVICES": "GPU-22"}
    for flags in ([], ["--device", "gpu"]):
        done = opdiff("run", "--case", OF_TORCH, *flags, env=env, cwd=tmp_path)
        assert done.returncode == 2
        assert "cannot run on gpu: torch has cpu" in done.stderr
    assert run(tmp_path, [OF_TORCH], "--device", "cpu", env=env)[OF_TORCH]["device"] == "cpu"


@pytest.mark.slow
def test_a_card_whose_driver_is_broken_is_not_taken_for_none(tmp_path, nvml):
    env = {**nvml, "NVML_STATUS": "18", "CUDA_VISIBLE_DEVICES": "GPU-22"}
    done = opdiff("run", "--case", OF_TORCH, env=env, cwd=tmp_path)
    assert done.returncode == 2
    assert "of different versions; torch has cpu. To test the CPU, give --device cpu" in done.stderr


@pytest.mark.slow
def test_findings_are_confirmed_on_a_device_that_admits_one_process(tmp_path, hostmem):
    env = {**hostmem, "HOSTMEM_EXCLUSIVE": str(tmp_path / "lock")}
    wrong = [line("paddle.sin", f"f32[{size}]") for size in (9, 10, 11)]
    sound = [line("paddle.exp", f"f32[{size}]") for size in range(1, 300)]
    done = run(tmp_path, wrong + sound, "--device", "hostmem:0", "--forward-only", env=env)
    assert {done[text]["verdict"] for text in wrong} == {"mismatch"}
    assert {done[text]["verdict"] for text in sound} == {"pass"}


@pytest.mark.slow
def test_a_plugin_that_starts_the_driver_gets_workers_by_exec(tmp_path, hostmem):
    plugin = tmp_path / "starts_driver.py"
    plugin.write_text("import os\nos.environ['HOSTMEM_NO_FORK'] = '1'\n")
    env = {**hostmem, "NOTES": str(tmp_path)}
    flags = ("--device", "hostmem:0", "--forward-only", "--plugin", plugin, *WITH_PLUGIN)
    run(tmp_path, [WHERE], *flags, env=env)
    assert set(notes(env, "arguments")) == {"4"}
    assert set(notes(env, "availability")) == {"1"}, "asking PyTorch must not start CUDA"


@pytest.mark.slow
def test_no_import_for_a_card_starts_cudas_driver(nvml):
    env = {**os.environ, **nvml, "CUDA_VISIBLE_DEVICES": "0", "CUDA_HOME": "/"}
    env.pop("PYTORCH_NVML_BASED_CUDA_CHECK", None)
    # As a module, so that its folder's stand-ins stay out of sight.
    program = f"import runpy; runpy.run_path({str(FIXTURES / 'gpu_imports.py')!r})"
    done = subprocess.run([sys.executable, "-c", program], env=env, capture_output=True, text=True)
    assert done.stdout.splitlines()[-2:] == ["[]", '1 ["Paddle\'s count"]'], done.stderr


@pytest.mark.slow
def test_a_fallback_that_the_flag_does_not_stop_is_unsupported(tmp_path, hostmem):
    env = {**hostmem, "GLOG_minloglevel": "2", "GLOG_vmodule": "kernel_*=0"}
    lines = [unary("abs"), unary("exp"), unary("floor", ",place=Place(cpu)")]
    flags = ("--device", "hostmem:0", "--plugin", PLUGINS / "like_kunlunxin.py")
    done = run(tmp_path, lines, *flags, env=env)
    assert [done[case]["verdict"] for case in lines] == ["unsupported", "pass", "pass"]
    assert "lacks the kernel `abs` for float32, and falls back" in done[lines[0]]["message"]


@pytest.mark.parametrize(
    ("tf32", "flags", "added"),
    [
        (False, {"XPU_PADDLE_FC_TRANS_A": "1"}, {"XPU_PADDLE_FC_FLOAT", FLASH_IN_FLOAT}),
        (False, {"XPU_PADDLE_FC_INT32": "1"}, {FLASH_IN_FLOAT}),
        (True, {}, set()),
    ],
)
def test_a_reproducer_has_kunlunxins_precision_as_the_worker_had(monkeypatch, tf32, flags, added):
    from opdiff._frameworks.loaded import DEFAULT_SETTINGS, Frameworks
    from opdiff._frameworks.placement import Placement
    from opdiff._repro.assembly import _variables

    def of_xpu(variables):
        return {name for name in variables if name.startswith("XPU_PADDLE_")}

    monkeypatch.setattr(os, "environ", dict(flags))
    settings = {**DEFAULT_SETTINGS, "device": "xpu", "tf32": tf32}
    environment = Frameworks(settings, [], [], Placement("xpu")).environment()
    finding = SimpleNamespace(check="accuracy", line=unary("exp"))
    assert of_xpu(os.environ) == of_xpu(_variables(finding, environment, settings))
    assert of_xpu(os.environ) == {*flags, *added}


def test_bounds_takes_an_assert_or_a_trap_for_a_refusal_and_goes_on(tmp_path):
    asserts = line("torch.gather", "f32[3,5], 1, i64[3,4]")
    traps = line("torch.take", "f32[3,5], i64[4]")
    checks_one_end = line("torch.index_select", "f32[3,5], 1, i64[4]")
    strays = line("torch.index_fill", "f32[3,5], 1, i64[2], 2.0")
    flags = ("--check", "bounds", "-j1", "--plugin", PLUGINS / "like_cuda.py")
    done = run(tmp_path, [asserts, traps, checks_one_end, strays], *flags)
    assert done[asserts]["verdict"] == done[traps]["verdict"] == "pass"
    assert "refuses 4 values" in done[asserts]["message"]
    assert done[checks_one_end]["kind"] == "accepted"
    assert "the index -6" in done[checks_one_end]["message"]
    assert done[strays]["verdict"] == "crash"

    # Its reproducer fails until the kernel refuses the index in a proper way.
    text = opdiff("repro", done.folder, done[strays]["id"]).stdout
    cured = text.replace("def subject(", "PLUGINS[0]['faults'].append(ASSERT)\ndef subject(")
    (tmp_path / "strays.py").write_text(text)
    (tmp_path / "cured.py").write_text(cured.replace("ASSERT", "'device-side assert triggered'"))
    results = run_scripts([(tmp_path / "strays.py", {}), (tmp_path / "cured.py", {})])
    assert [status for status, _ in results] == [1, 0], results


@pytest.mark.parametrize(
    ("flags", "complaint"),
    [
        (["--device", "gpu:1"], "there is no gpu:1; NVML found 1 gpu device"),
        (["--device", "gpu:3-1"], "reversed"),
        (["--device", "gpu", "--screen", "second"], "even number"),
        (["--device", "gpu", "--device-memory", 81], "gpu:0 has 80"),
        (["--device", "gpu", "--reference-device", "xpu"], "not on xpu"),
        (["--wrapper-error", 86], "needs --wrapper"),
    ],
)
def test_an_impossible_choice_is_refused(tmp_path, nvml, flags, complaint):
    env = {**nvml, "CUDA_VISIBLE_DEVICES": "0"}
    done = opdiff("run", "--case", OF_TORCH, *flags, env=env, cwd=tmp_path)
    assert done.returncode == 2
    assert complaint in done.stderr


def doctors_devices(**env):
    """Without the frameworks' part."""
    inherited = {k: v for k, v in os.environ.items() if not k.endswith("_VISIBLE_DEVICES")}
    env = {**inherited, "OPDIFF_PYTHON": "true", **env}
    said = subprocess.run([NATIVE, "doctor"], env=env, capture_output=True, text=True, check=True)
    return [" ".join(row.split()[1:]) for row in said.stdout.splitlines() if "Device" in row]


def test_nvml_is_asked(nvml):
    first, third = doctors_devices(**nvml)
    assert first.startswith("gpu:0 Model 0, 10")
    assert third.startswith("gpu:2 Model 2, 30")
    (visible,) = doctors_devices(**nvml, CUDA_VISIBLE_DEVICES="2")
    assert visible.startswith("gpu:0 Model 2")


def test_among_unlike_cards_an_inherited_index_is_left_to_cuda(nvml):
    env = {**nvml, "CUDA_DEVICE_ORDER": "FASTEST_FIRST", "CUDA_VISIBLE_DEVICES": "2,GPU-00"}
    by_index, by_uuid = doctors_devices(**env)
    assert by_index.startswith("gpu:0 one of unlike cards, memory unknown")
    assert by_uuid.startswith("gpu:1 Model 0, 10")


def test_a_divided_card_has_the_memory_of_its_part(nvml):
    divided, whole = doctors_devices(**nvml, NVML_MIG="1")
    assert "of 10" in divided
    assert "of 80" in whole
    assert "of 20" in doctors_devices(**nvml, NVML_MIG="1", CUDA_VISIBLE_DEVICES="MIG-2")[0]


def test_the_doctor_tells_a_broken_driver_from_none(nvml):
    assert doctors_devices(**nvml, NVML_STATUS="18")[0].endswith("of different versions")
    assert doctors_devices(**nvml, NVML_STATUS="9")[0].endswith("ixsmi")
    assert doctors_devices(**nvml, NVML_STATUS="18", CUDA_VISIBLE_DEVICES="")[0].endswith("ixsmi")


def test_the_tools_are_asked_where_nvml_has_nothing(tmp_path):
    path = smi_tool(tmp_path, "xpu-smi", [24, 512])
    first, second = doctors_devices(PATH=path, CUDA_VISIBLE_DEVICES="")
    assert first.startswith("xpu:0 Model X0, 1000")
    assert second.startswith("xpu:1 Model X1, 512")
    assert second.endswith("(by xpu-smi)")
    script(tmp_path / "xpu-smi", "echo '| 0 X | 1MiB / 2MiB |'; exit 1")
    assert doctors_devices(PATH=path, CUDA_VISIBLE_DEVICES="")[0].startswith("none")
