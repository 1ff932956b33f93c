"""The legal calls of PyTorch's reductions, scans, sorts, histograms and samplers."""

from opdiff._ops.torch_common import USUAL, forms, legal_calls

_ONE = "input: T[...]"
_AXES = "axis(input) | axes(input)"
_WHOLE = f"takes(input); {_ONE}"
_OVER = f"takes(input, dim, keepdim=False); {_ONE}; keepdim: Flag"
_CHOSEN = f"{_WHOLE}; nonempty; T: Real || {_OVER}; dim: axis(input); input[dim] >= 1; T: Real"
_SCAN = f"{_ONE}; dim: axis(input)"
_ALONG = "S: shape(1, 5); dim: axis(S)"
_ORDERS = "0 | 1 | 2 | 3 | 0.5 | -1 | inf | -inf"
_RATE = "p: 0.0 | 1.0 | 0.1..0.9"


def _summed(dtypes: str, axes: str = _AXES) -> str:
    over = f"takes(input, dim, keepdim=False, *, dtype=None); {_ONE}; dim: {axes}; keepdim: Flag"
    return forms(f"T: {dtypes}", _WHOLE, f"{over}; dtype: c128 if T in Complex else f32 | f64")


legal_calls(
    {
        "sum": _summed("Number | Bool"),
        "nansum": _summed("Real | Bool"),
        "prod": _summed("Number | Bool", "axis(input)"),
        "mean": _summed("Inexact"),
        "nanmean": _summed("Float"),
        "all any": forms(USUAL, _WHOLE, f"{_OVER}; dim: {_AXES}"),
        "count_nonzero": f"input: within(T[...], 0, 1); dim: {_AXES}; {USUAL}",
        "logsumexp special.logsumexp": f"{_OVER}; dim: {_AXES}; T: Number",
        "amax amin": f"{_WHOLE}; nonempty; T: Real | Bool"
        f" || {_OVER}; dim: {_AXES}; input[dim] >= 1; T: Real | Bool",
        "aminmax argmax argmin": f"{_ONE}; dim: axis(input); input[dim] >= 1; T: Real",
        "median nanmedian mode": _CHOSEN,
        "max min": f"{_CHOSEN} || takes(input, other); input, other: T[~...]; T: Real | Bool",
        "var std var_mean std_mean": "takes(input, dim=None, *, correction=1, keepdim=False);"
        f" {_ONE}; dim: {_AXES}; correction: 0..2; keepdim: Flag; T: Inexact",
        "hash_tensor": f"{_ONE}; dim: {_AXES}; nonempty; T: Real",
        "norm": f"{_ONE}; p: {_ORDERS}; dim: axis(input); nonempty; T: Inexact",
        "linalg.vector_norm": f"{_ONE}; ord: {_ORDERS}; dim: {_AXES}; nonempty; T: Inexact",
        "dist": f"input, other: T[~...]; p: {_ORDERS}; nonempty; T: Inexact",
        "renorm": "input: T[shape(2, 5)]; p: 1 | 2 | 3 | inf; dim: axis(input); maxnorm: 0.1..4.0;"
        " nonempty; T: Inexact",
        "F.normalize": f"{_ONE}; p: 1 | 2 | 3 | inf; dim!: axis(input); nonempty; T: Inexact",
        "quantile nanquantile": f"{_ONE}; q: 0.0 | 1.0 | 0.0..1.0 | T[size(1, 9)] | T[];"
        ' dim: axis(input); interpolation: "linear" | "lower" | "higher" | "midpoint" | "nearest";'
        " nonempty; T: f32 | f64",
        "corrcoef": "input: T[size(1, 33), size(2)] | T[size(2)]; T: Number",
        "cov": "input: T[size(1, 33), N] | T[N]; N: size(3); correction: 0..2; fweights: I[N];"
        " aweights: T[N]; T: Float",
        "segment_reduce": forms(
            'data: T[N, shape(0, 2)]; reduce: "sum" | "mean" | "max" | "min" | "prod";'
            " initial!: -2..2; axis: absent; unsafe: absent",
            "lengths!: I[size(1)]",
            "offsets!: I[size(2)]",
        ),
        # Scans.
        "cumsum cumprod": f"{_SCAN}; T: Number",
        "cummax cummin": f"{_SCAN}; T: Real | Bool",
        "logcumsumexp": f"{_SCAN}; T: Inexact",
        "diff": f"{_ALONG}; input: T[S]; n: 0..3; prepend, append: T[put(S, dim, 0..3)]; {USUAL}",
        "trapezoid trapz cumulative_trapezoid": forms(
            f"{_ALONG}; y: T[S]; S[dim] >= 1; T: Number", "x: T[S] | T[S[dim]]", "dx: 0.1..3.0"
        ),
        "gradient": "takes(input, *, spacing=1, dim=None, edge_order=1); input: T[shape(1, 4, 3)];"
        " dim!: axis(input); spacing: 0.5..3.0 | [T[input[dim]]]; edge_order: 1 | 2; T: Float",
        # Sorting and searching.
        "sort argsort": "takes(input, *, dim=-1, descending=False, stable=False);"
        f" {_SCAN}; descending, stable: Flag; T: Real | Bool",
        "msort": f"{_ONE}; T: Real | Bool",
        "topk Tensor.topk": f"{_ALONG}; input: T[S]; k: 0..S[dim]; T: Real",
        "kthvalue": f"{_ALONG}; input: T[S]; k: 1..S[dim]; T: Real",
        "unique unique_consecutive": "takes(input, *, return_inverse=False, return_counts=False,"
        " dim=None); input: within(T[shape(1, 4)], 0, 3); dim: axis(input); nonempty;"
        " return_inverse, return_counts: Flag; T: Real | Bool",
        "searchsorted": forms(
            "sorted_sequence: T[B, N]; input: T[B, K]; B: shape(0, 3); sorter: i64[B, N]; T: Real",
            "right: Flag",
            'side!: "left" | "right"; right: absent',
        ),
        "bucketize": f"{_ONE}; boundaries: T[N]; T: Real",
        "isin": "elements: T[...]; test_elements: T[shape(0, 2)]; T: i16 | i32 | i64 | f32 | f64",
        "bincount": "input: T[N]; weights: f32[N] | f64[N]; minlength: 0..20; T: Int",
        "histc": forms(
            f"{_ONE}; bins: size(1, 130); T: Float", "min, max: absent", "min!: -1..0; max!: 1..2"
        ),
        "histogram": forms(
            f"{_ONE}; weight: T[...]; nonempty; T: f32 | f64",
            "takes(input, bins, *, range=None, weight=None, density=False); bins: size(1, 130);"
            " range: [-1.0..0.0, 0.5..2.0]; density: Flag",
            "takes(input, bins, *, weight=None, density=False); bins: T[size(2, 130)];"
            " density: Flag",
        ),
        "histogramdd": "D: 1..3; input: T[N, D]; bins: many(1..6, D) | many(T[2..6], D);"
        " weight: T[N]; nonempty; T: f32 | f64",
        # Samplers.
        "rand randn": "takes(size, *, dtype=None); size: shape(0, 5); dtype: Inexact",
        "rand_like randn_like": f"takes(input); {_ONE}; T: Inexact",
        "randint": "takes(low, high, size, *, dtype=None); low: 0..9; high: low + (1..100);"
        " size: shape(0, 5); dtype: Real",
        "randint_like": f"takes(input, low, high); {_ONE}; low: 0..9; high: low + (1..100);"
        " T: Real",
        "randperm": "takes(n, *, dtype=None); n: N; dtype: i32 | i64 | f32 | f64",
        "normal": "takes(mean, std); mean: T[...] | -2.0..2.0; std: T[...]"
        " || takes(mean, std); mean: T[...]; std: 0.1..3.0"
        " || takes(mean, std, size); mean: -2.0..2.0; std: 0.1..3.0; size: shape(0, 5)",
        "bernoulli Tensor.bernoulli poisson": f"takes(input); {_ONE}",
        "multinomial": "input: T[shape(0, 1, 1), N]; N: size(1); num_samples: 1..N",
        "Tensor.uniform_": f"takes(input, a, b, /); {_ONE}; a: -3.0..0.0; b: 0.5..3.0",
        "Tensor.bernoulli_": f"takes(input, p); {_ONE}; {_RATE}; T: Real | Bool",
        "Tensor.random_": f"takes(input, a, b, /); {_ONE}; a: 0..9; b: a + (1..100); T: Real",
        "Tensor.normal_ Tensor.log_normal_": f"{_ONE}; mean: -1.0..1.0; std: 0.1..1.0",
        "Tensor.cauchy_": f"{_ONE}; median: -2.0..2.0; sigma: 0.1..3.0",
        "Tensor.exponential_": f"{_ONE}; lambd: 0.2..4.0",
        "Tensor.geometric_": f"{_ONE}; p: 0.1..0.9; T: Float | i32 | i64",
        "nn.init.xavier_normal_ nn.init.xavier_uniform_": "tensor: T[shape(2, 4, 1)]",
        "F.dropout F.alpha_dropout": f"{_ONE}; {_RATE}",
        "F.dropout1d": f"input: T[shape(2, 3)]; {_RATE}",
        "F.dropout2d F.feature_alpha_dropout": f"input: T[shape(4, 4)]; {_RATE}",
        "F.dropout3d": f"input: T[shape(4, 5)]; {_RATE}",
        "F.rrelu": f"{_ONE}; lower: 0.0..0.12; upper: 0.3..0.9",
        "F.gumbel_softmax": "logits: T[shape(1, 4, 1)]; tau: 0.5..2.0; dim: axis(logits);"
        " eps: absent",
    }
)
