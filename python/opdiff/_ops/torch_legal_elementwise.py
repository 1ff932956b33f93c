"""The legal calls of PyTorch's element-wise operators, activations and conversions."""

from opdiff._ops.torch_common import USUAL, forms, legal_calls

_ONE = "input: T[...]"
_TWO = "input, other: T[~...]"
_OR_NUMBER = "input: T[~...]; other: T[~...] | T[~...] | number(T)"
_TO_FLOAT = "T: Inexact if InPlace else Number | Bool"
_REAL_TO_FLOAT = "T: Float if InPlace else Real | Bool"
_FORMAT = 'format("contiguous_format") | format("preserve_format")'
_POLYNOMIALS = [
    *(f"{shifted}chebyshev_polynomial_{kind}" for shifted in ("", "shifted_") for kind in "tuvw"),
    "hermite_polynomial_h",
    "hermite_polynomial_he",
    "laguerre_polynomial_l",
    "legendre_polynomial_p",
]


def _special(names: str) -> str:
    return " ".join(f"special.{name}" for name in names.split())


legal_calls(
    {
        # One operand.
        "acos acosh asin asinh atan atanh arccos arccosh arcsin arcsinh arctan arctanh cos cosh sin"
        " sinh sinc tan tanh exp exp2 expm1 log log10 log1p log2 reciprocal rsqrt sigmoid sqrt"
        f" {_special('exp2 expit expm1 log1p sinc')}": f"{_ONE}; {_TO_FLOAT}",
        "deg2rad rad2deg digamma erf erfc erfinv i0 lgamma "
        + _special(
            "digamma psi entr erf erfc erfcx erfinv gammaln i0 i0e i1 i1e log_ndtr ndtr ndtri"
            " bessel_j0 bessel_j1 bessel_y0 bessel_y1 modified_bessel_i0 modified_bessel_i1"
            " modified_bessel_k0 modified_bessel_k1"
        ): f"{_ONE}; {_REAL_TO_FLOAT}",
        _special(
            "airy_ai spherical_bessel_j0 scaled_modified_bessel_k0 scaled_modified_bessel_k1"
        ): "x: T[...]; T: Real | Bool",
        "abs absolute": f"{_ONE}; T: Real if InPlace else Number",
        "neg negative positive square": f"{_ONE}; T: Number",
        "ceil floor trunc fix": f"{_ONE}; T: Real",
        "round special.round": f"{_ONE}; T: Real || {_ONE}; decimals!: -2..3; T: Float",
        "frac frexp": f"{_ONE}; T: Float",
        "sign signbit isneginf isposinf": f"{_ONE}; T: Real | Bool",
        "sgn angle conj conj_physical resolve_conj resolve_neg real isfinite isinf isnan isreal"
        " logical_not": f"{_ONE}; {USUAL}",
        "imag view_as_real": f"{_ONE}; T: Complex",
        "bitwise_not": f"{_ONE}; T: Int | Bool",
        "logit special.logit": f"{_ONE}; eps: None | 1e-6 | 0.1..0.4; {_REAL_TO_FLOAT}",
        "polygamma special.polygamma": f"{_ONE}; n: 0..4; {_REAL_TO_FLOAT}",
        "mvlgamma special.multigammaln": f"{_ONE}; p: 1..4; T: Float",
        "nan_to_num": f"{_ONE}; nan, posinf, neginf: None | -9.0..9.0; {USUAL}",
        # Two operands.
        "add": f"{_OR_NUMBER}; alpha: number(T); {USUAL}",
        "sub subtract rsub": f"{_OR_NUMBER}; alpha: number(T); T: Number",
        "mul multiply eq Tensor.__eq__ ne not_equal": f"{_OR_NUMBER}; {USUAL}",
        "ge gt le lt greater greater_equal less less_equal": f"{_OR_NUMBER}; T: Real | Bool",
        "Tensor.__eq__ Tensor.__ne__": f"takes(input, other); {_OR_NUMBER}; {USUAL}",
        "Tensor.__ge__ Tensor.__gt__ Tensor.__le__ Tensor.__lt__": "takes(input, other);"
        f" {_OR_NUMBER}; T: Real | Bool",
        "true_divide": f"{_OR_NUMBER}; {_TO_FLOAT}",
        "div divide": f"{_OR_NUMBER}; {_TO_FLOAT} || input: T[~...]; other: T[~...] | 1..9;"
        ' rounding_mode!: "floor" | "trunc"; T: Real',
        "floor_divide fmod remainder ops.aten.fmod ops.aten.remainder": "input: T[~...];"
        " other: T[~...] | 1..9; T: Real",
        "pow": "input: T[~...];"
        " exponent: T[~...] | 0..4 | (0.5 | -1 | -2.5 if T in Inexact else 2);"
        " T: Number",
        "float_power": "input: T[~...]; exponent: T[~...] | -2..3 | 0.5;"
        " T: f64 | c128 if InPlace else Number",
        "maximum minimum fmax fmin": f"{_TWO}; T: Real | Bool",
        "atan2 arctan2": f"{_TWO}; {_REAL_TO_FLOAT}",
        "copysign xlogy special.xlogy special.xlog1py": "input: T[~...];"
        f" other: T[~...] | 0.5..3.0; {_REAL_TO_FLOAT}",
        "hypot nextafter logaddexp2 igamma igammac special.gammainc special.gammaincc"
        " special.zeta": f"{_TWO}; T: Float",
        "logaddexp": f"{_TWO}; T: Inexact",
        "logical_and logical_or logical_xor": f"{_TWO}; {USUAL}",
        "bitwise_and bitwise_or bitwise_xor": f"{_OR_NUMBER}; T: Int | Bool",
        "bitwise_left_shift bitwise_right_shift": "input: T[~...]; other: T[~...] | 0..7; T: Int",
        "gcd lcm": f"{_TWO}; T: Int",
        "heaviside": "input, values: T[~...]; T: Real | Bool",
        "ldexp": "input: T[~...]; other: I[~...] | T[~...]; T: Float",
        "complex": "real, imag: T[~...]; T: f16 | f32 | f64",
        "polar": "abs, angle: T[~...]; T: f32 | f64",
        "isclose allclose": f"{_TWO}; rtol, atol: 0.0..0.5; {USUAL}",
        "equal": f"input: T[...]; other: T[...] | T[*S]; {USUAL}",
        _special(" ".join(_POLYNOMIALS)): "x: T[~...]; n: T[~...] | 0..12; T: f32 | f64 | Int",
        # More.
        "addcmul": "input, tensor1, tensor2: T[~...]; value: number(T); T: Number",
        "addcdiv": "input, tensor1, tensor2: T[~...]; value: number(T); T: Inexact",
        "lerp": "input, end: T[~...]; weight: T[~...] | -0.5..1.5; T: Inexact",
        "clamp clip": forms(
            "input: T[~...]; T: Real",
            "min!, max: T[~...]",
            "min!, max: number(T)",
            "min: absent; max!: T[~...] | number(T)",
        ),
        "clamp_min": "input: T[~...]; min: T[~...] | number(T); T: Real",
        "clamp_max": "input: T[~...]; max: T[~...] | number(T); T: Real",
        "where": "condition: b[~...]; input: T[~...]; other: T[~...] | number(T); T: Any",
        "masked_fill": f"{_ONE}; mask: b[~...]; value: T[] | number(T); {USUAL}",
        "fill Tensor.fill_": f"{_ONE}; value: T[] | number(T); {USUAL}",
        "zero_ Tensor.zero_ alias_copy detach": f"{_ONE}; T: Any",
        # Activations.
        "relu F.relu F.relu6": f"{_ONE}; T: Real",
        "selu F.selu F.hardsigmoid F.hardswish F.logsigmoid F.mish": f"{_ONE}; T: Float",
        "F.silu F.softsign F.tanhshrink": f"{_ONE}; T: Inexact",
        "F.elu F.celu celu": f"{_ONE}; alpha: 0.2..3.0; T: Float",
        "F.gelu": f'{_ONE}; approximate: "none" | "tanh"; T: Float',
        "F.leaky_relu": f"{_ONE}; negative_slope: 0.0..2.0; T: Float",
        "F.hardshrink F.softshrink hardshrink": f"{_ONE}; lambd: 0.0..0.9; T: Float",
        "F.hardtanh": f"{_ONE}; min_val: -3.0..-0.1; max_val: 0.1..3.0; T: Float",
        "F.softplus": f"{_ONE}; beta: 0.5..4.0; threshold: 0.5..20.0; T: Float",
        "F.threshold threshold": f"{_ONE}; threshold, value: number(T); T: Real",
        "F.prelu prelu": "input: T[N, C, ...]; weight: T[C] | T[1] | T[]; T: Float",
        "F.glu": "S: shape(1, 5); dim: axis(S); input: T[put(S, dim, 2 * N)]",
        "softmax log_softmax special.softmax special.log_softmax": f"{_ONE}; dim: axis(input);"
        " dtype: None | Float",
        "F.softmax F.log_softmax F.softmin": f"{_ONE}; dim!: axis(input); dtype: None | Float",
        "ops.aten._safe_softmax": f"{_ONE}; dim: axis(input); T: Float",
        "ops.aten._softmax_backward_data": "grad_output, output: T[...]; dim: axis(output);"
        " input_dtype: T",
        "ops.aten.logit_backward": "grad_output, input: T[...]; eps: 1e-6 | 0.1..0.4; T: Float",
        "ops.aten.native_dropout_backward": "grad_output: T[...]; mask: b[...]; scale: 1.0..4.0",
        # Conversions. A float outside an integer dtype's range has no defined result.
        " ".join(
            f"Tensor.{name}"
            for name in [
                "bfloat16",
                "bool",
                "cdouble",
                "cfloat",
                "chalf",
                "double",
                "float",
                "half",
            ]
        ): f"takes(input); {_ONE}; {USUAL}",
        "Tensor.byte": "takes(input); input: within(T[...], 0, 100); T: Real | Bool",
        "Tensor.char Tensor.short Tensor.int Tensor.long": "takes(input);"
        " input: within(T[...], 0 if T in u8 else -100, 100); T: Real",
        "Tensor.to": f"takes(input, dtype, *, copy=False); {_ONE}; dtype: Inexact | Bool;"
        f" copy: Flag; {USUAL}",
        "clone": f"{_ONE}; memory_format: {_FORMAT}; T: Any"
        ' || input: T[N, C, H, W]; memory_format!: format("channels_last"); T: Any',
        "Tensor.contiguous": f"{_ONE}; T: Any"
        ' || input: T[N, C, H, W]; memory_format!: format("channels_last"); T: Any',
        "Tensor.item": f"input: T[many(1, 0..3)]; {USUAL}",
    }
)
