from pathlib import Path

import runner

PLUGINS = Path(__file__).parent / "plugins"
FAULTS = ("--plugin", PLUGINS / "card_faults.py")


def run(folder, lines, *flags, env=None):
    """On the first card."""
    return runner.run(folder, lines, "--device", "gpu:0", *flags, env=env)


def failures(done):
    """The rows that did not pass, in few enough words to read."""
    return [
        (row["case"], row["check"], row["verdict"], row["message"])
        for row in done.rows
        if row["verdict"] != "pass"
    ]
