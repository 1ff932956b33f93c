from collections.abc import Callable
from pathlib import Path
from typing import Any

class TensorSpec:
    dtype: str
    shape: list[int]
    strides: list[int]
    range: list[float] | None
    place: str
    stop_gradient: bool

class Call:
    """A parsed case line."""

    api: str
    tensors: list[TensorSpec]
    keywords: list[str]
    """One per argument; empty for a positional one."""
    kinds: str
    """One letter per argument: T tensor, L sequence with a tensor inside, l other sequence or
    slice, i integer, f float, c complex, s string, y True, n False, - None, . Ellipsis,
    d dtype or class, m memory format, p place."""
    autocast: tuple[str, bool] | None
    """The dtype, and whether the level is O2."""
    is_finite: bool
    """Whether no scalar argument is NaN or infinite."""
    owners: list[int]
    """For each tensor, the argument that holds it."""

    def __init__(self, line: str) -> None: ...
    def values(self, tensors: list[Any], convert: Callable[[str, str], Any]) -> list[Any]:
        """The arguments, with `tensors` in their places. `convert(kind, name)` supplies each
        "dtype", "var_type", "class", "memory_format" and "place"."""

class SessionStore:
    """src/store/session_store.h. Its errors are RuntimeErrors."""

    def __init__(self, folder: Path, seed: int, keeps_only_last: bool) -> None: ...
    def add(self, rows: list[dict[str, Any]], test: str, rerun: str) -> None: ...
    def note_version(self, framework: str, version: str) -> None: ...
    def finish(self, whole: bool) -> None: ...

def follow_supervisor() -> None:
    """Makes this process die with the supervisor."""

def use_huge_arenas(wanted: bool) -> None:
    """Whether Python's small objects go on huge pages from now on, which makes forks cheaper."""

def collapse_into_huge_pages() -> None:
    """The same for what else the process has filled."""

def serve(
    greeting: str,
    settings: str,
    catalogue: object,
    on_start: Callable[[], None],
) -> None:
    """Becomes a template, whose forks run cases. Does not return."""

def serve_by_exec(greeting: str, command: list[str]) -> None:
    """Becomes a template whose forks run `command`, with two descriptors as its last words."""

def keep_inherited(socket: int, status: int) -> None:
    """In that command, before it opens anything."""

def serve_alone(
    greeting: str,
    settings: str,
    catalogue: object,
    on_start: Callable[[], None],
    socket: int,
    status: int,
) -> None:
    """In that command: runs cases. Does not return."""

def count_in_frameworks(seconds: float) -> None:
    """For the profile: this much time was spent inside a framework's call."""

def count_as_comparison(seconds: float) -> None:
    """For the profile: this much of a side's time went into judging its result."""

def divert_log(words: str) -> None:
    """From now on, what C code writes to stderr is kept, and not printed, if it has these words."""

def take_diverted_log() -> list[str]: ...
def row_facts(line: str, settings: str) -> dict[str, Any]:
    """What a worker binds a table's row from."""

def agree(actual: object, expected: object, rule: int, atol: float, rtol: float) -> bool:
    """Whether the comparator accepts two capsules of the same shape and dtype."""

def draw(
    dtype: str, count: int, low: float, high: float, either_sign: bool, whole: bool, key: int
) -> object:
    """A DLPack capsule with the start of a stream. Floats are widened to 64 bits."""

def sampled_positions(size: int, count: int) -> list[int]: ...
def derive_key(parent: int, purpose: str, position: int) -> int: ...

class HostTensor:
    """It can be pickled."""

    def operand(self) -> Any:
        """For `Framework.wrap`."""

def row_id(printed_case: str, check: str) -> int: ...
def check_kernel(kernel: object, request: object, watcher: object) -> dict[str, Any]:
    """Takes the `Kernel`, the `Request` and the `Watcher` of python/opdiff/_check, or None for the
    last. Gives the fields of a `Summary`, and under "failure" those of a `Failure`, or None."""

class ExactOperator:
    """A definition of the exact reference. python/opdiff/_exact is the way in."""

    @property
    def arity(self) -> int: ...

class ExactVariable:
    def layout(self) -> tuple[list[int], list[int], int, str, bool]:
        """Shape, strides, offset, dtype, and whether it is a detached view."""

    def aliases(self, other: ExactVariable) -> bool: ...
    def read(self, positions: list[int] | None = None) -> object:
        """A capsule, with floats in 64 bits. With row-major positions it is flat."""

class ExactWeights:
    def __init__(self, given: list[tuple[object, list[int] | None]]) -> None:
        """The results' gradients: each a capsule, whole or for some row-major positions."""

class ExactPass:
    def __init__(self, limit: int, default_float: str, seed: int, side: int | None) -> None: ...
    def input(self, capsule: object, dtype: str, needs_gradient: bool) -> ExactVariable: ...
    def apply(
        self,
        operator: ExactOperator,
        arguments: list[object],
        tracked: bool,
        view: bool,
        targets: list[object],
        adapt: Callable[[object], ExactVariable | bytes],
    ) -> object:
        """Writes the results to targets of their shape. `adapt` gets the tensors and dtypes."""

    def gradients(self, results: list[ExactVariable], weights: ExactWeights) -> list[object]:
        """A capsule for each input that needs a gradient."""

    def numbers(self, result: ExactVariable) -> object:
        """A capsule of bytes: the result in binary128, and then the gradients of its sum."""

    @property
    def work(self) -> int: ...
    @property
    def rounded(self) -> bool:
        """Whether a cast has rounded a number that has a gradient."""

def exact_operator(name: str) -> ExactOperator | None: ...
def exact_operator_names() -> list[str]: ...
def exact_slopes(
    sides: list[tuple[ExactPass, list[ExactVariable]]],
    weights: ExactWeights,
) -> tuple[int, float, float, float]:
    """From the sides -1, 0 and 1: the verdict, and the slopes by left, right and tape."""
