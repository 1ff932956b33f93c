"""Stores with chosen rows, for the commands that only read."""

import hashlib
import json
import sqlite3
from contextlib import closing

from runner import opdiff

HOSTILE = (
    "</script><img src=x onerror=\"document.title='hacked'\"> <!-- ]]> & {{data}} "
    "`code` | [a](b) $(touch hacked) '\x1b[2J\x07\uffff"
)


def row(case, verdict="pass", check="accuracy", tensors=(), details=None, **columns):
    api = case.partition("(")[0]
    failed = verdict != "pass"
    return {
        "id": hashlib.sha256(f"{case} {check}".encode()).hexdigest()[:16],
        "case_text": case,
        "api": api,
        "operator": api,
        "check_name": check,
        "device": "cpu",
        "verdict": verdict,
        "kind": "value" if verdict == "mismatch" else None,
        "stage": "forward" if failed else None,
        "side": "subject" if failed else None,
        "message": "output: 1 of 2 elements differs" if verdict == "mismatch" else None,
        "outputs_compared": 1,
        "gradients_compared": 1,
        "seconds": 0.001,
        "details": details and json.dumps(details),
        "excluded": 0,
        "reference": None if failed else "torch",
        "tensors": tensors,
        **columns,
    }


def tensor(absolute, relative, bad=0, **details):
    return {
        "stage": "forward",
        "name": "output",
        "dtype": "float32",
        "elements": 100,
        "bad": bad,
        "absolute_error": absolute,
        "relative_error": relative,
        "details": json.dumps(details) if details else None,
    }


def timed(case, median, spread=0, reference=1e-3, elements=10):
    def side(seconds):
        return {"forward": {"median": seconds, "spread": spread, "loops": 9}, "backward": None}

    details = {"elements": elements, "subject": side(median), "reference": side(reference)}
    return row(case, check="perf", details=details)


def call(api, size=2, dtype="float32", more=""):
    return f'paddle.{api}(Tensor([{size}],"{dtype}"), {more})'


QR = {"native_stack": "a.so: phi::QrGradKernel()\na.so: paddle::experimental::qr_grad()"}
MATRIX_ROWS = [
    row(call("alone"), "unchecked", message="no reference"),
    row(call("alone"), check="layout", reference="subject"),
    row(call("apca"), "crash", message="SIGSEGV", details=QR),
    row(call("apca", dtype="float16"), "unsupported", message="no half kernel"),
    row(call("askew")),
    row(call("askew"), "mismatch", "layout"),
    row(call("askew", dtype="int64")),
    row(call("askew", dtype="float16")),
    row(call("askew", 3, "float16"), "unsupported", message="no backward kernel"),
    row(call("asvd", 9), "crash", message="SIGSEGV", details=QR),
]


def insert(database, table, values):
    marks = ",".join("?" * len(values))
    statement = f"INSERT INTO {table} ({','.join(values)}) VALUES ({marks})"
    return database.execute(statement, list(values.values())).lastrowid


def make_store(folder, rows):
    # A line that does not parse gets a store made without importing a framework.
    opdiff("run", "--case", "(", "--out", folder)
    with closing(sqlite3.connect(folder / "results.sqlite")) as database, database:
        database.execute("DELETE FROM results")
        for values in map(dict, rows):
            tensors = values.pop("tensors")
            place = insert(database, "results", values)
            for child in tensors:
                insert(database, "tensors", {"result": place, **child})
    return folder
