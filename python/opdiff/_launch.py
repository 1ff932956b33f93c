"""The `opdiff` console script: it hands over to the native executable."""

import os
import signal
import sys


def main() -> None:
    executable = os.path.join(os.path.dirname(__file__), "_bin", "opdiff")
    os.environ["OPDIFF_PYTHON"] = sys.executable
    # Python ignores SIGPIPE, and that would survive the exec.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    try:
        os.execv(executable, ["opdiff", *sys.argv[1:]])
    except OSError as error:
        print(f"opdiff: cannot run {executable}: {error.strerror}", file=sys.stderr)
        print("Run `make` in a checkout, or reinstall the package.", file=sys.stderr)
        sys.exit(2)
