"""The HTML report, in a real browser."""

import shutil

import pytest
from runner import opdiff
from stores import HOSTILE, MATRIX_ROWS, call, make_store, row, tensor, timed

pytestmark = pytest.mark.slow

NO_KERNEL = "(NotFound) The kernel with key (CPU, Undefined(AnyLayout), float16) of kernel `erf` is"
SPOTS = tensor(1, 1, 3, shape=[2, 2], histogram=[97] + [0] * 16 + [3], map=[[0, 1], [0, 2]])
ROWS = [
    row(call("abs")),
    row(call("abs", dtype="float64"), "mismatch", tensors=[SPOTS]),
    row(call("cos"), "crash", message="SIGSEGV", details={"native_stack": "lib.so: Cos()"}),
    row(call("sin"), "error", message=HOSTILE, operator="<i>sin</i>", details={"note": HOSTILE}),
    *(row(call(f"op{i}"), "mismatch", kind="precision") for i in range(250)),
    *(row(call(api, dtype="float16"), "unsupported", message=NO_KERNEL) for api in ("a", "b")),
    row(call("c"), "unsupported", message="\"c_cpu\" not implemented for 'Half'"),
    row(call("d"), "unchecked", side="reference", reason="reference_refuses", message="bad axis"),
    row(HOSTILE, "invalid", stage="parse", message="no case"),
    timed(call("abs", 1), 2e-3),
    timed(call("abs", 3), 8e-3),
    timed(call("abs", 5000), 5e-4, elements=5000),
]


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    folder = make_store(tmp_path_factory.mktemp("page"), ROWS)
    assert opdiff("report", folder).returncode == 0
    return (folder / "report.html").as_uri()


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    chromium = shutil.which("chromium")
    assert chromium, "chromium is not installed; scripts/system-packages.sh ci installs it"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


def visit(browser, report):
    page = browser.new_page(offline=True)
    errors, requests = [], []
    page.on("pageerror", lambda error: errors.append(error))
    page.on("console", lambda message: errors.append(message.text))
    page.on("request", lambda request: requests.append(request.url))
    page.goto(report)
    yield page
    page.close()
    assert (errors, requests) == ([], [report])


@pytest.fixture
def page(browser, report):
    yield from visit(browser, report)


@pytest.fixture(scope="module")
def framework(tmp_path_factory):
    """The report of 1,500 operators."""
    many = [
        row(call(f"op{i:04}", dtype=dtype), check=check, reference=reference)
        for i in range(1496)
        for dtype in ("int64", "float16", "float32")
        for check, reference in (("accuracy", "torch"), ("layout", "subject"))
    ]
    folder = make_store(tmp_path_factory.mktemp("matrix"), [*MATRIX_ROWS, *many])
    assert opdiff("report", folder).returncode == 0
    return (folder / "report.html").as_uri()


@pytest.fixture
def matrix(browser, framework):
    for page in visit(browser, framework):
        page.click("#tab-matrix")
        yield page


def operators(page):
    return page.locator("summary b").all_text_contents()


def cells(page):
    return [one.locator("th, td").all_inner_texts() for one in page.locator("tbody tr").all()]


def test_the_worst_come_first_and_the_rest_on_request(page):
    assert page.inner_text("h1").startswith("253 findings in 253 groups, and 1 line with")
    assert HOSTILE[:100] in page.inner_text("#unjudged")
    assert "2 unsupported, such as" in page.inner_text("#unjudged")
    assert operators(page)[:3] == ["paddle.cos", "paddle.abs", "<i>sin</i>"]
    assert len(operators(page)) == 200
    page.click("#more")
    assert len(operators(page)) == 253
    assert page.is_hidden("#more")


def test_search_and_filters_combine(page):
    page.select_option("[name=verdict]", "mismatch")
    page.fill("#search", "FLOAT64 abs")
    assert operators(page) == ["paddle.abs"]
    page.select_option("[name=verdict]", "crash")
    assert page.inner_text("#status") == "0 of 253 groups"


def test_the_keyboard_reaches_a_mismatch_and_its_charts(page):
    page.keyboard.type("/abs")
    page.keyboard.press("ArrowDown")
    page.keyboard.press("Enter")
    page.wait_for_selector("details[open] svg")
    assert page.locator("svg .mark").count() == 18
    assert page.locator("svg .wrong").all_text_contents() == ["1 bad element", "2 bad elements"]
    assert "opdiff shrink" in page.inner_text("details[open]")


def test_the_keyboard_walks_the_sections(page):
    page.keyboard.press("Tab")
    page.keyboard.press("ArrowLeft")
    (speed,) = cells(page)
    assert [text.split("\n")[0] for text in speed[:4]] == ["paddle.abs", "forward", "4×", "0.5×"]  # noqa: RUF001
    page.keyboard.press("ArrowLeft")
    assert operators(page) == ["paddle.d"]
    page.keyboard.press("ArrowLeft")
    assert [one[:4] for one in cells(page)] == [
        ["2", "erf", "float16", "paddle.a, paddle.b"],
        ["1", "c_cpu", "float16", "paddle.c"],
    ]
    page.keyboard.press("ArrowLeft")
    page.keyboard.type("/abs")
    assert cells(page) == [["paddle.abs", "", "✓", "✗", "✗", "✓"]]


def test_hostile_text_stays_text(page):
    page.fill("#search", "onerror")
    page.click("summary")
    page.wait_for_selector("details[open] pre")
    assert page.inner_text("details[open]").count(HOSTILE[:100]) == 3
    page.click("#tab-matrix")
    page.click("tbody th button")
    assert HOSTILE[:100] in page.inner_text(".opened")
    assert page.locator("img, i").count() == 0
    assert page.title().startswith("opdiff: ")


def focused(page):
    return page.locator(":focus").evaluate("e => [e.closest('tr').cells[0].innerText, e.ariaLabel]")


def test_the_matrix_has_a_column_for_each_dtype_and_check(matrix):
    assert matrix.inner_text("#status") == "1,500 of 1,500 operators"
    assert matrix.locator("tbody tr").count() == 200
    headings = matrix.locator("thead th").all_text_contents()
    assert headings == ["Operator", "int64", "float16", "float32", "accuracy", "layout"]
    matrix.fill("#search", "paddle.a")
    assert cells(matrix) == [
        ["paddle.alone", "", "", "=", "?", "="],
        ["paddle.apca", "", "∅", "✗", "✗", ""],
        ["paddle.askew", "✓", "◐", "✗", "◐", "✗"],
        ["paddle.asvd", "", "", "✗", "✗", ""],
    ]


def test_the_matrix_is_filtered_by_standing_dtype_and_check(matrix):
    matrix.select_option("[name=standing]", "wrong")
    assert [one[0] for one in cells(matrix)] == ["paddle.apca", "paddle.askew", "paddle.asvd"]
    matrix.select_option("[name=check]", "accuracy")
    assert [one[0] for one in cells(matrix)] == ["paddle.apca", "paddle.asvd"]
    matrix.select_option("[name=standing]", "missing")
    matrix.select_option("[name=dtype]", "float16")
    assert cells(matrix) == [["paddle.apca", "", "∅", "", "∅", ""]]


def test_a_cell_opens_its_groups_and_its_cases(matrix):
    def click(name, label):
        matrix.locator("tr", has=matrix.locator("th", has_text=name)).get_by_label(label).click()
        return matrix.inner_text(".opened")

    text = click("paddle.asvd", "float32: wrong")
    assert "and 1 other operator" in text and call("asvd", 9) in text
    matrix.click(".opened summary")
    assert "opdiff shrink" in matrix.inner_text(".opened details[open] .body")
    text = click("paddle.apca", "float16: missing")
    assert call("apca", dtype="float16") in text and "no half kernel" in text
    assert operators(matrix) == []
    assert "1 works" in click("paddle.askew", "int64: works")
    assert operators(matrix) == []


def test_the_keyboard_walks_the_matrix(matrix):
    for key in ("/", "ArrowDown", "ArrowRight"):
        matrix.keyboard.press(key)
    assert focused(matrix) == ["paddle.alone", "float32: consistent"]
    for key in ("ArrowDown", "Enter", "Tab"):
        matrix.keyboard.press(key)
    assert "paddle.apca" in matrix.evaluate("document.activeElement.closest('summary').innerText")
    for key in ("Escape", "ArrowLeft", "ArrowDown", "ArrowDown"):
        matrix.keyboard.press(key)
    assert matrix.locator(".opened").count() == 0
    assert focused(matrix) == ["paddle.op0000", "float16: works"]
    matrix.locator("tbody th button").last.focus()
    matrix.keyboard.press("ArrowDown")
    assert focused(matrix)[0] == "paddle.op0196"


def test_it_follows_the_colour_scheme(page):
    def brightness(scheme):
        page.emulate_media(color_scheme=scheme)
        colour = page.evaluate("getComputedStyle(document.body).backgroundColor")
        return int(colour.removeprefix("rgb(").split(",")[0])

    assert brightness("dark") < 40 < 240 < brightness("light")
