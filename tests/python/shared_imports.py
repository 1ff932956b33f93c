"""Spares each `opdiff` of a test its seconds of importing the frameworks.

A server has imported them, and forks for each Python that opdiff starts. What opdiff really starts
is shared_client.py, which hands over its arguments, environment, folder and descriptors, and dies
as the fork does. The fork sees no framework until it imports one. If by then it has set a variable
that imports read, it starts again as a real Python.

A fork is no descendant of opdiff, and all forks have one hash seed. Where that matters, mark the
test `fresh_python`, or start `runner.OPDIFF` yourself.
"""

import atexit
import ctypes
import fcntl
import functools
import gc
import importlib
import importlib.machinery
import marshal
import os
import pkgutil
import runpy
import select
import signal
import socket
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

# The starts of variables' names.
READ_AT_START = ("PYTHON", "LD_", "LANG", "LC_", "MALLOC_")
READ_ON_IMPORT = ("FLAGS_", "GLOG_", "CUSTOM_DEVICE", "CUDA_", "NVIDIA_", "PYTORCH_", "TORCH_")
# As opdiff starts a template on the CPU. No thread pool would survive the fork.
SERVER_VARIABLES = {
    "OMP_NUM_THREADS": "1",
    "MKL_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "GLIBC_TUNABLES": "glibc.malloc.hugetlb=1",
    "CUDA_VISIBLE_DEVICES": "",
    "PYTHONUNBUFFERED": "1",
}
FATAL_SIGNALS = [getattr(signal, f"SIG{name}") for name in ("SEGV", "ILL", "FPE", "ABRT", "BUS")]

enabled = False
"""conftest.py sets it for each test."""


def python():
    """The program to start in Python's place."""
    return _start_server() if enabled else sys.executable


@functools.cache
def _start_server():
    folder = tempfile.TemporaryDirectory(prefix="opdiff-imports-")
    client = Path(folder.name) / "python"
    source = Path(__file__).with_name("shared_client.py").read_text()
    client.write_text(f"#!{sys.executable} -IS\n{source}")
    client.chmod(0o700)
    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as listener:
        listener.bind(f"{client}.socket")
        listener.listen()
        server = subprocess.Popen(
            [sys.executable, __file__, str(listener.fileno())],
            env=_SERVER_ENVIRONMENT,
            pass_fds=[listener.fileno()],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            start_new_session=True,
        )
    atexit.register(lambda: (server.communicate(), folder.cleanup()))
    return str(client)


# Taken before any test changes it.
_SERVER_ENVIRONMENT = {**os.environ, **SERVER_VARIABLES}


def _differs(prefixes):
    names = {name for name in (*os.environ, *_SERVER_ENVIRONMENT) if name.startswith(prefixes)}
    names.discard("PYTHONUNBUFFERED")
    return any(os.environ.get(name) != _SERVER_ENVIRONMENT.get(name) for name in names)


def _swap_handlers(handlers):
    """Python's `signal` knows nothing of those that a library has installed."""
    earlier = {}
    for number in (*FATAL_SIGNALS, signal.SIGTERM):
        earlier[number] = ctypes.create_string_buffer(256)
        ctypes.CDLL(None).sigaction(number, handlers.get(number), earlier[number])
    return earlier


class Hidden:
    """An importer that gives back the frameworks' modules, which it takes out of `sys.modules`."""

    def __init__(self, paddle_handlers):
        self.paddle_handlers = paddle_handlers
        self.before_import = None
        self.packages = {"torch": {}, "paddle": {}}
        for name in list(sys.modules):
            if (package := name.partition(".")[0]) in self.packages:
                self.packages[package][name] = sys.modules.pop(name)
        sys.meta_path.insert(0, self)

    def find_spec(self, name, path=None, target=None):
        if name not in self.packages:
            return None
        spec = importlib.machinery.PathFinder.find_spec(name)
        spec.loader = self
        return spec

    def create_module(self, spec):
        return None

    def exec_module(self, module):
        self.before_import()
        sys.modules.update(self.packages.pop(module.__name__))
        if module.__name__ == "paddle":
            _swap_handlers(self.paddle_handlers)


def _import_everything():
    from opdiff import _native

    gc.disable()
    _native.use_huge_arenas(True)
    import torch

    # The first backward imports more.
    x = torch.ones(1, requires_grad=True)
    torch.autograd.grad([x * 2], [x], [torch.ones(1)])
    handlers = _swap_handlers({})
    import paddle

    from opdiff import _ops
    from opdiff._base import digests

    for module in pkgutil.iter_modules(_ops.__path__):
        importlib.import_module(f"{_ops.__name__}.{module.name}")

    # No test changes the frameworks' files, which every template would read for its fingerprint.
    read = digests._file_digest
    folders = [os.path.realpath(package.__path__[0]) for package in (torch, paddle)]
    known = {path: read(path) for folder in folders for path in digests.package_files(folder)}
    digests._file_digest = lambda path: known.get(path) or read(path)

    _native.use_huge_arenas(False)
    _native.collapse_into_huge_pages()
    gc.freeze()
    gc.enable()
    return Hidden(_swap_handlers(handlers))


def _serve(listener):
    """Returns only in a fork, with the request and the client's descriptors."""
    forks = {}
    while True:
        clients = [client for _, client in forks.values()]
        ready, _, _ = select.select([sys.stdin, listener, *forks, *clients], [], [])
        for ended, (pid, client) in list(forks.items()):
            if ended in ready or client in ready or sys.stdin in ready:
                # Before it is reaped, while its id still names its group.
                with suppress(ProcessLookupError):
                    os.killpg(pid, signal.SIGKILL)
                os.kill(pid, signal.SIGKILL)
                status = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
                with client, suppress(OSError):
                    client.send(marshal.dumps(status))
                os.close(ended)
                del forks[ended]
        if sys.stdin in ready:
            os._exit(0)
        if listener not in ready:
            continue
        client, _ = listener.accept()
        message, descriptors, _, _ = socket.recv_fds(client, 1 << 20, 64)
        if not message:
            client.close()
            continue
        if (pid := os.fork()) == 0:
            for connection in (listener, client, *(other for _, other in forks.values())):
                connection.close()
            for ended in forks:
                os.close(ended)
            return marshal.loads(message), descriptors
        for descriptor in descriptors:
            os.close(descriptor)
        forks[os.pidfd_open(pid)] = pid, client
        with suppress(OSError):
            client.send(marshal.dumps(pid))


def _take_over(request, descriptors):
    """Makes this process what a child of the client would be."""
    os.setsid()
    numbers = request["descriptors"]
    moved = [fcntl.fcntl(fd, fcntl.F_DUPFD, max(*numbers, *descriptors) + 1) for fd in descriptors]
    for descriptor in descriptors:
        os.close(descriptor)
    for descriptor, number in zip(moved, numbers, strict=True):
        os.dup2(descriptor, number)
        os.close(descriptor)
    os.chdir(request["folder"])
    os.umask(request["umask"])
    os.environ.clear()
    os.environ.update(request["environment"])
    if not os.environ.get("PYTHONUNBUFFERED"):
        sys.stdout = sys.__stdout__ = open(1, "w", closefd=False)  # noqa: SIM115
    tempfile.tempdir = None
    importlib.invalidate_caches()


def _reseed(hidden):
    """What draws without a seed must differ from run to run, as it would."""
    sys.modules["numpy"].random.seed()
    hidden.packages["torch"]["torch"].default_generator.seed()
    generator = hidden.packages["paddle"]["paddle"].base.core.default_cpu_generator()
    generator.manual_seed(int.from_bytes(os.urandom(4), "little"))


def _run(arguments):
    """As the interpreter would, without its slow shutdown."""
    try:
        if arguments[0] == "-c":
            sys.argv, sys.path[0] = ["-c", *arguments[2:]], ""
            exec(arguments[1], {"__name__": "__main__"})
        else:
            sys.argv, sys.path[0] = arguments, os.path.dirname(os.path.abspath(arguments[0]))
            runpy.run_path(arguments[0], run_name="__main__")
        status = 0
    except SystemExit as end:
        status = end.code or 0
    except BaseException:
        sys.excepthook(*sys.exc_info())
        status = 1
    if not isinstance(status, int):
        print(status, file=sys.stderr)
        status = 1
    atexit._run_exitfuncs()
    for stream in (sys.stdout, sys.stderr):
        with suppress(OSError, ValueError):
            stream.flush()
    ctypes.CDLL(None).fflush(None)
    os._exit(status)


def main():
    hidden = _import_everything()
    request, descriptors = _serve(socket.socket(fileno=int(sys.argv[1])))
    _take_over(request, descriptors)
    first = os.getpid()

    def start_afresh_if_changed(prefixes):
        if os.getpid() == first and _differs(prefixes):
            for number in request["descriptors"]:
                os.set_inheritable(number, True)
            command = [sys.executable, *request["arguments"]]
            os.execve(sys.executable, command, request["environment"])

    start_afresh_if_changed(READ_AT_START)
    hidden.before_import = lambda: start_afresh_if_changed(READ_ON_IMPORT)
    _reseed(hidden)
    _run(request["arguments"])


if __name__ == "__main__":
    main()
