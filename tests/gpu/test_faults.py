"""What ends a worker: asserts, bad addresses and lack of memory."""

import pytest
from card import FAULTS, run
from runner import line

ASSERTS, STRAYS, GREEDY, AFTER = (
    line(f"torch.{name}", "f32[3,5]") for name in ("cos", "cosh", "tan", "exp")
)
ASSERTED = line("torch.gather", "f32[3,5], 1, i64[3,4]")
TRAPPED = line("torch.take", "f32[3,5], i64[4]")
HALF_CHECKED = line("torch.index_select", "f32[3,5], 1, i64[4]")
FOLLOWED = line("torch.index_fill", "f32[3,5], 1, i64[2], 2.0")
AXIS = line("torch.sum", "f32[3,5], 1")


@pytest.fixture(scope="module")
def faults(tmp_path_factory):
    return run(tmp_path_factory.mktemp("faults"), [ASSERTS, STRAYS, GREEDY, AFTER], *FAULTS)


@pytest.fixture(scope="module")
def bounds(tmp_path_factory):
    lines = [ASSERTED, TRAPPED, HALF_CHECKED, FOLLOWED, AXIS]
    return run(tmp_path_factory.mktemp("bounds"), lines, "--check", "bounds", *FAULTS)


@pytest.mark.parametrize(
    ("case", "words"),
    [(ASSERTS, "device-side assert triggered"), (STRAYS, "illegal memory access")],
    ids=["assert", "address"],
)
def test_a_fault_is_a_crash_of_the_call_that_caused_it(faults, case, words):
    row = faults[case]
    assert (row["verdict"], row["stage"], row["side"]) == ("crash", "forward", "subject")
    assert words in row["message"]


def test_running_out_of_memory_is_oom(faults):
    assert (faults[GREEDY]["verdict"], faults[GREEDY]["side"]) == ("oom", "subject")


def test_the_next_case_is_unharmed(faults, bounds):
    assert faults[AFTER]["verdict"] == bounds[AXIS]["verdict"] == "pass"


@pytest.mark.parametrize(("case", "count"), [(ASSERTED, 4), (TRAPPED, 2)], ids=["assert", "trap"])
def test_a_kernel_may_refuse_an_index_by_stopping(bounds, case, count):
    assert bounds[case]["verdict"] == "pass", bounds[case]["message"]
    assert f"refuses {count} values" in bounds[case]["message"]


def test_the_values_after_an_assert_are_still_tried(bounds):
    row = bounds[HALF_CHECKED]
    assert (row["verdict"], row["kind"]) == ("mismatch", "accepted"), row["message"]
    assert "the index -6" in row["message"]


def test_a_bad_address_is_no_refusal(bounds):
    assert bounds[FOLLOWED]["verdict"] == "crash"
