"""Parts of the statements of what is legal, which several of Paddle's families share."""

PAIR = "x, y: T[~...]"
SQUARE = "T[..., N, N]; N: size(0, 65)"
"""A clause's value. Decompositions take cubic time, so their sides stay short."""
MATRIX = "T[..., R, N]; R, N: size(0, 65)"
CHOOSES = "x: T[...]; prod(x[axis]) > 0"
"""For a reduction that has no result for nothing."""
WIDER = "dtype: f32 | f64 if T in Float else T if T in Complex else i64 | f64"
ORDER = "1.0 | 2.0 | 3.0 | 1.5 | inf"

_LAYOUTS = {1: ("NCL", "NLC"), 2: ("NCHW", "NHWC"), 3: ("NCDHW", "NDHWC")}


def operands(dtypes: str, more: str = "") -> str:
    """Two that broadcast. Beside a Python operator, either may be a bare number."""
    forms = (PAIR, "x: T[...]; y: number(T); Operator", "x: number(T); y: T[...]; Operator")
    return " || ".join(f"{form}; T: {dtypes}; {more}" for form in forms)


def image(rank: int, channels: str = "C", batch: str = "N", always: bool = False) -> str:
    """`x`, whose spatial extents are S, and `data_format`, optional unless `always`."""
    first, last = _LAYOUTS[rank]
    return (
        f"data_format{'!' * always}: '{first}' | '{last}'; x: T[{batch}, S, {channels}]"
        f" if data_format == '{last}' else T[{batch}, {channels}, S]"
    )
