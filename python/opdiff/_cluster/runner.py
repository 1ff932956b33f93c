"""The Ray actor: it keeps a native runner on its node."""

import hashlib
import json
import os
import socket
import subprocess
import sys
import tempfile
import threading
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import Any

from opdiff._cluster.frames import read_frames, write_frame

_PACKAGE = Path(__file__).parents[1]
_WAIT_SECONDS = 0.05
_LAST_WORDS = 4000


class RunnerError(Exception):
    """The runner could not start, or has ended."""


def sources_digest() -> str:
    """Two copies of opdiff with one version number may still have different references."""
    digest = hashlib.sha256()
    for source in sorted(_PACKAGE.rglob("*.py")):
        digest.update(source.read_bytes())
    return digest.hexdigest()


class Runner:
    def start(self, request: dict[str, Any], plugins: list[bytes], digest: str) -> None:
        if digest != sources_digest():
            raise RunnerError("it has another build of opdiff")
        self._folder = tempfile.TemporaryDirectory(prefix="opdiff-")
        paths = request["settings"]["plugins"]
        paths[:] = map(self._plugin_here, paths, plugins)
        self._socket, theirs = socket.socketpair()
        self._output = tempfile.TemporaryFile()  # noqa: SIM115
        with theirs:
            self._process = subprocess.Popen(
                [str(_PACKAGE / "_bin" / "opdiff"), "--node", json.dumps(request)],
                stdin=theirs.fileno(),
                stdout=self._output,
                stderr=self._output,
                env={**os.environ, "OPDIFF_PYTHON": sys.executable},
            )
        self._heard: SimpleQueue[bytes | None] = SimpleQueue()
        threading.Thread(target=self._listen, daemon=True).start()

    def _plugin_here(self, path: str, content: bytes) -> str:
        """On a shared file system a plugin stays where it is, beside the files that it reads."""
        if not os.path.isabs(path) or (os.path.isfile(path) and Path(path).read_bytes() == content):
            return path
        copy = Path(tempfile.mkdtemp(dir=self._folder.name), os.path.basename(path))
        copy.write_bytes(content)
        return str(copy)

    def _listen(self) -> None:
        for frame in read_frames(self._socket):
            self._heard.put(frame)
        self._heard.put(None)

    def exchange(self, frames: list[bytes]) -> list[bytes]:
        """Passes the frames on, and returns those that have come, waiting a moment for one."""
        for frame in frames:
            write_frame(self._socket, frame)
        try:
            heard = [self._heard.get(timeout=_WAIT_SECONDS)]
        except Empty:
            return []
        heard += [self._heard.get() for _ in range(self._heard.qsize())]
        if heard[0] is None:
            raise RunnerError(self._last_words())
        if heard[-1] is None:
            self._heard.put(None)
        return [frame for frame in heard if frame is not None]

    def _last_words(self) -> str:
        status = self._process.wait()
        self._output.seek(0)
        said = self._output.read()[-_LAST_WORDS:].decode(errors="replace").strip()
        if status < 0 or not said:
            return f"its runner ended with status {status}"
        return said.removeprefix("opdiff: ")

    def stop(self) -> None:
        """Ray's own way of ending an actor would leave the plugins' copies behind."""
        self._folder.cleanup()
