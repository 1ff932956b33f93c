import re
from inspect import Signature
from types import BuiltinFunctionType
from typing import Any

from opdiff._base.namespaces import look_up, namespace_of
from opdiff._frameworks.names import Entry, Names
from opdiff._frameworks.paddle.c_ops import C_OPS, CUSTOM_OPERATOR, find_entry

# It held bfloat16 in NumPy's uint16, and the name has stayed.
DTYPE_NAMES = {"uint16": "bfloat16"}
# Where the functions of Paddle's namespaces must be defined.
_MODULES = re.compile(
    r"paddle\.(tensor\.(?!to_string|array)|nn\.(functional|init$|quant\.quantized_linear)|fft|signal"
    r"|sparse|geometric|vision\.ops|audio\.functional|compat(\.nn\.functional|$)"
    r"|incubate\.(nn\.functional|tensor|operators)|base\.dygraph\.generated_tensor)"
)


class PaddleNames(Names):
    def computes(self, namespace: str, member: str, function: Any) -> bool:
        in_table = hasattr(look_up("paddle.base.core.eager.ops"), member)
        if namespace == C_OPS:
            return in_table or f"{namespace}.{member}" == CUSTOM_OPERATOR
        is_method = namespace == "paddle.Tensor"
        return not member.startswith("_") and (
            bool(_MODULES.match(getattr(function, "__module__", None) or ""))
            or (isinstance(function, BuiltinFunctionType) and in_table)
            or (is_method and member in look_up("paddle.tensor.tensor_method_func"))
        )

    def signature(self, api: str, function: Any) -> Signature | None:
        if namespace_of(api) != C_OPS:
            return super().signature(api, function)
        entry = self.entry(api)
        return entry.signature if entry else None

    def entry_name(self, api: str) -> str | None:
        return api.rpartition(".")[2] if namespace_of(api) == C_OPS else None

    def entry(self, api: str) -> Entry | None:
        return find_entry(api.rpartition(".")[2])

    def ignores_keywords(self, api: str) -> bool:
        return namespace_of(api) == C_OPS

    def may_write_anywhere(self, api: str) -> bool:
        return namespace_of(api) == C_OPS


NAMES = PaddleNames(
    "paddle",
    "paddle.Tensor",
    "paddle._C_ops",
    "paddle.audio.functional",
    "paddle.compat",
    "paddle.compat.nn.functional",
    "paddle.fft",
    "paddle.geometric",
    "paddle.incubate",
    "paddle.incubate.nn.functional",
    "paddle.linalg",
    "paddle.nn.functional",
    "paddle.nn.init",
    "paddle.nn.quant",
    "paddle.signal",
    "paddle.sparse",
    "paddle.sparse.nn.functional",
    "paddle.vision.ops",
)
