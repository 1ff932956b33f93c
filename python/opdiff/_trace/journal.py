"""One process's counts, in files that outlive it. src/trace/tally.h describes the format."""

import mmap
import os
import struct
import sys
import threading
import time

_FILE_BYTES = 4 << 20
_BLOCK_BYTES = 64 << 10
_HEAD = struct.Struct("=qq")


class _Page:
    """A mapped file. When one is full, its entries are forgotten: this bounds the memory."""

    def __init__(self, folder: str) -> None:
        self._path = os.path.join(folder, "calls", f"{time.time_ns():020}-{os.getpid()}")
        with open(self._path, "x+b") as file:
            file.truncate(_FILE_BYTES)
            self._bytes = mmap.mmap(file.fileno(), _FILE_BYTES)
        self.words = memoryview(self._bytes).cast("q")
        self.places: dict[str, int] = {}
        self._used = self._allocated = 0

    def append(self, entry: str) -> bool:
        text = entry.encode(errors="replace")
        start = self._used
        end = start + _HEAD.size + len(text) + -len(text) % 8
        if end > _FILE_BYTES:
            return False
        if end > self._allocated:
            # On a full disk this raises, where a write through the map would kill the program.
            self._allocated = min(end + _BLOCK_BYTES, _FILE_BYTES)
            with open(self._path, "r+b") as file:
                os.posix_fallocate(file.fileno(), 0, self._allocated)
        self._bytes[start + _HEAD.size : start + _HEAD.size + len(text)] = text
        _HEAD.pack_into(self._bytes, start, 0, len(text))
        self.places[entry] = start // 8
        self._used = end
        return True


class Journal:
    def __init__(self, folder: str) -> None:
        self._folder = folder
        self._stopped = False
        self._start_afresh()
        os.register_at_fork(after_in_child=self._start_afresh)

    def _start_afresh(self) -> None:
        self._page: _Page | None = None
        self._lock = threading.RLock()

    def add(self, entry: str, count: int = 1) -> None:
        with self._lock:
            page = self._page
            if page is None or entry not in page.places:
                page = self._enter(entry)
            if page is not None:
                page.words[page.places[entry]] += count

    def _enter(self, entry: str) -> _Page | None:
        if self._stopped:
            return None
        try:
            while self._page is None or not self._page.append(entry):
                self._page = _Page(self._folder)
        except OSError as error:
            self._stopped = True
            # Without the folder the trace is over, and this process has outlived it.
            if os.path.isdir(self._folder):
                print(f"opdiff: the trace will lack some calls: {error}", file=sys.stderr)
            return None
        self._publish(entry)
        return self._page

    def _publish(self, entry: str) -> None:
        """Puts a new case in the output at once, in case opdiff is killed with the program."""
        obstacle, _, line = entry.partition("\t")
        if obstacle:
            return
        try:
            output = os.open(os.path.join(self._folder, "output"), os.O_WRONLY | os.O_APPEND)
            try:
                os.write(output, f"{line}\n".encode(errors="replace"))
            finally:
                os.close(output)
        except OSError:
            # The journal has the line, and the final output is made from that.
            pass
