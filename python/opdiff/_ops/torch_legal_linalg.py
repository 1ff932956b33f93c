"""The legal calls of PyTorch's products, linear algebra and Fourier transforms."""

from opdiff._ops.torch_common import forms, legal_calls

_SCALED = "beta, alpha: number(T); T: Number"
# Decompositions take cubic time, so their matrices stay small.
_SMALL = "B: many(size(0, 3), 0..2); M, N, K: size(0, 33); T: f32 | f64 | Complex"
_SQUARE = f"input: T[B, N, N]; {_SMALL}"
_SQUARE_A = f"A: T[B, N, N]; {_SMALL}"
_ANY = f"input: T[B, M, N]; {_SMALL}"
_ANY_A = f"A: T[B, M, N]; {_SMALL}"
# `B` is a parameter of these.
_SYSTEM = "S: many(size(0, 3), 0..2); N, K: size(0, 33); T: f32 | f64 | Complex"
_SIDES = f"B: T[S, N, K] if left else T[S, K, N]; {_SYSTEM}"
_NORM = 'norm: None | "backward" | "forward" | "ortho"'
_MATRIX_ORDERS = '"fro" | "nuc" | 1 | -1 | 2 | -2 | inf | -inf'


def _transforms(kinds: str, dtypes: str, least: int = 1) -> dict[str, str]:
    """A transform to real numbers needs two points to make any."""
    shared = f"{_NORM}; T: {dtypes}"
    statements = {
        "": f"input: T[shape(1, 4, {least})]; dim: axis(input); n: size(1); {shared}",
        "2": f"input: T[shape(2, 4, {least})]; dim: axes(input, 2); s: many(1..17, 2); {shared}",
        "n": f"input: T[shape(1, 4, {least})]; dim!: axes(input); s: many(1..17, len(dim));"
        f" {shared}"
        f" || input: T[shape(1, 4, {least})]; dim: absent; {shared}",
    }
    return {
        " ".join(f"fft.{kind}{suffix}" for kind in kinds.split()): statement
        for suffix, statement in statements.items()
    }


legal_calls(
    {
        "matmul linalg.matmul": forms(
            "S: shape(0, 3); T: Number",
            "input: T[~S, M, K]; other: T[~S, K, N]",
            "input: T[K]; other: T[K] | T[S, K, N]",
            "input: T[S, M, K]; other: T[K] | T[K, N]",
        ),
        "mm": "input: T[M, K]; mat2: T[K, N]; T: Number",
        "bmm": "input: T[B, M, K]; mat2: T[B, K, N]; T: Number",
        "mv": "input: T[M, K]; vec: T[K]; T: Number",
        "dot": "input, tensor: T[N]; T: Number",
        "vdot": "input, other: T[N]; T: Number",
        "inner": "input, other: T[shape(0, 2), K]; T: Number",
        "outer ger": "input: T[M]; vec2: T[N]; T: Number | Bool",
        "kron": "input, other: T[many(size(0, 5), 0..3)]; T: Number | Bool",
        "addmm": f"S: [M, N]; input: T[~S]; mat1: T[M, K]; mat2: T[K, N]; {_SCALED}",
        "addmv": f"S: [M]; input: T[~S]; mat: T[M, K]; vec: T[K]; {_SCALED}",
        "addr": f"S: [M, N]; input: T[~S]; vec1: T[M]; vec2: T[N]; {_SCALED}",
        "addbmm": f"S: [M, N]; input: T[~S]; batch1: T[B, M, K]; batch2: T[B, K, N]; {_SCALED}",
        "baddbmm": f"S: [B, M, N]; input: T[~S]; batch1: T[B, M, K]; batch2: T[B, K, N]; {_SCALED}",
        "linalg.multi_dot": "tensors: [T[M, K] | T[K], T[K, L], *many(T[L, L], 0..2), T[L, N]"
        " | T[L]];"
        " L: size(0, 33); T: Number",
        "linalg.vecdot": "S: shape(1, 5); x: T[S]; y: T[S]; dim: axis(S); T: Inexact",
        "cross linalg.cross": "S: shape(1, 5); dim!: axis(S); input, other: T[put(S, dim, 3)];"
        " T: Number",
        "tensordot": "S: shape(0, 2); a: T[shape(0, 2), S]; b: T[S, shape(0, 2)]; dims!: len(S);"
        " T: Number || a: T[M, K, L]; b: T[L, N, K]; dims!: [[1, 2], [2, 0]]; T: Number",
        "einsum": forms(
            "T: Number",
            'equation: "ij,jk->ik" | "ij,jk" | "ij,jk->ki" | "ij,jk->j";'
            " operands: [T[M, K], T[K, N]]",
            'equation: "...ij,...kj->...ik"; S: shape(0, 2); operands: [T[~S, M, K], T[~S, N, K]]',
            'equation: "ii" | "ii->i" | "ij->ji" | "ij->"; operands: [T[N, N]]',
            'equation: "bi,oij,bj->bo"; operands: [T[B, M], T[K, M, N], T[B, N]]',
        ),
        "trace": "input: T[M, N]; T: Number",
        "cdist": "S: shape(0, 2); x1: T[~S, M, K]; x2: T[~S, N, K]; M, N: size(0, 70);"
        " T: f32 | f64;"
        ' p: 0.0 | 1.0 | 2.0 | 3.0 | 0.5 | inf; compute_mode: "use_mm_for_euclid_dist"'
        ' | "donot_use_mm_for_euclid_dist"',
        "F.pdist": "input: T[size(0, 70), K]; p: 0.0 | 1.0 | 2.0 | 3.0 | 0.5 | inf; T: f32 | f64",
        "linalg.vander": "x: T[shape(0, 2), size(2, 9)]; N: 2..6; T: f32 | f64 | Complex | Int",
        "linalg.matrix_norm": "input: T[shape(2, 4, 1)]; dim: axes(input, 2);"
        f" ord: {_MATRIX_ORDERS}; max(input) <= 70; T: f32 | f64 | Complex",
        "linalg.norm": "input: T[shape(1, 5, 1)]; dim!: axis(input);"
        " ord: None | 0 | 1 | 2 | 3 | -1 | inf; T: Inexact"
        f" || input: T[M, N]; ord: {_MATRIX_ORDERS}; dim: absent; M >= 1; N >= 1; {_SMALL}",
        # Square matrices.
        "linalg.inv linalg.inv_ex linalg.det linalg.slogdet": _SQUARE_A,
        "inverse det slogdet logdet matrix_exp linalg.matrix_exp linalg.matrix_sqrth linalg.eig"
        " linalg.eigvals linalg.cholesky linalg.cholesky_ex cholesky_inverse linalg.ldl_factor"
        " linalg.ldl_factor_ex": _SQUARE,
        "linalg.eigh linalg.eigvalsh": f'{_SQUARE}; UPLO: "L" | "U"',
        "linalg.matrix_power matrix_power": f"{_SQUARE}; n: -3..5",
        "linalg.cond": f"{_SQUARE}; p: {_MATRIX_ORDERS}; N >= 1",
        "linalg.tensorinv": "N: 1..24; ind!: 1..2; T: f32 | f64 | Complex;"
        " input: T[factors(N, ind), factors(N, 1..3)]",
        "linalg.tensorsolve": "N: 1..24; S: factors(N, 1..2); input: T[S, factors(N, 1..3)];"
        " other: T[S]; dims: absent; T: f32 | f64 | Complex",
        # Systems of equations.
        "linalg.solve linalg.solve_ex": f"A: T[S, N, N]; {_SIDES}",
        "linalg.solve_triangular": f"input: T[S, N, N]; upper: Flag; {_SIDES}",
        "linalg.lu_solve": f"LU: T[S, N, N]; pivots: i32[S, N]; {_SIDES}",
        "linalg.ldl_solve": f"LD: T[S, N, N]; pivots: i32[S, N]; B: T[S, N, K]; {_SYSTEM}",
        "triangular_solve": f"input: T[S, N, K]; A: T[~S, N, N]; {_SYSTEM}",
        "cholesky_solve": f"input: T[S, N, K]; input2: T[~S, N, N]; {_SYSTEM}",
        "lu_solve": f"input: T[S, N, K]; LU_data: T[S, N, N]; LU_pivots: i32[S, N]; {_SYSTEM}",
        "linalg.lstsq": f'{_ANY}; b: T[B, M, K]; driver: "gels" | "gelsy" | "gelsd" | "gelss"',
        # Any matrices.
        "linalg.lu linalg.lu_factor linalg.lu_factor_ex": f"{_ANY_A}; pivot: absent",
        "lu": f"takes(A, *, get_infos=False); {_ANY_A}; get_infos: Flag",
        "lu_unpack": f"LU_data: T[B, M, N]; LU_pivots: i32[B, min(M, N)]; {_SMALL}",
        "linalg.qr": f'{_ANY_A}; mode: "reduced" | ("complete" if M <= N else "reduced")',
        "linalg.svd linalg.svdvals": _ANY_A,
        "linalg.polar": f"{_ANY_A}; M >= N",
        "svd geqrf pinverse": _ANY,
        "linalg.pinv linalg.matrix_rank": "takes(input, *, rtol=None, hermitian=False);"
        f" input: T[B, N if hermitian else M, N]; rtol: 1e-5..1e-3; hermitian: Flag; {_SMALL}",
        "linalg.householder_product": f"{_ANY}; M >= N; tau: T[B, 0..N]",
        "orgqr": f"{_ANY}; M >= N; input2: T[B, 0..N]",
        "ormqr": f"{_ANY}; input2: T[B, min(M, N)]; input3: T[B, M, K] if left else T[B, K, M]",
        "svd_lowrank pca_lowrank": "A: T[shape(0, 1, 1), R, C]; R, C: size(2, 33);"
        " q!: 1..min(R, C) - 1; niter: 1..3; M: absent; T: f32 | f64",
        # Fourier transforms.
        **_transforms("fft ifft", "f32 | f64 | Complex | Int"),
        **_transforms("rfft ihfft", "f32 | f64 | Int"),
        **_transforms("irfft hfft", "f32 | f64 | Complex", 2),
        "fft.fftshift fft.ifftshift": "input: T[shape(1, 5)]; dim: axis(input) | axes(input);"
        " T: Any",
        "fft.fftfreq fft.rfftfreq": "n: size(1); d: 0.1..4.0; dtype: f32 | f64",
        "stft": "n_fft: size(4, 65); input: T[shape(0, 1, 1), n_fft + N]; hop_length: 1..n_fft;"
        ' win_length!: 1..n_fft; window!: T[win_length]; pad_mode: "reflect" | "constant";'
        " onesided: False | (T in Float); return_complex!: True; align_to_window: absent;"
        " T: f32 | f64 | Complex",
        "istft": "n_fft: 2 * (2..16); input: T[shape(0, 1, 1), n_fft / 2 + 1, size(2, 33)];"
        " hop_length: 1..n_fft / 2; window!: real(T)[n_fft]; onesided, return_complex: absent;"
        " T: Complex",
    }
)
