"""Faults that happen on the card alone. On the CPU each operator stays right."""

import ctypes
from types import SimpleNamespace

import torch
from torch.cuda import jiterator


def on_card(name):
    """The fault gets the usual function, then the call's arguments."""

    def plant(fault):
        usual = getattr(torch, name)
        setattr(
            torch, name, lambda x, *rest: fault(usual, x, *rest) if x.is_cuda else usual(x, *rest)
        )

    return plant


def launch(statement, x):
    kernel = f"template <typename T> T planted(T x) {{ {statement}; return x; }}"
    jiterator._create_jit_fn(kernel)(x.detach().float())


@on_card("sin")
def wrong_last_element(usual, x):
    error = torch.zeros_like(x)
    error[-1, -1] = 0.01
    return usual(x) + error


@on_card("sinh")
def wrong_gradient(usual, x):
    return usual(x) + 0.01 * (x - x.detach())


@on_card("cos")
def asserts_after_it_has_returned(usual, x):
    result = usual(x)
    torch._assert_async(torch.zeros((), device=x.device))
    return result


@on_card("cosh")
def writes_to_no_memory(usual, x):
    launch("*(volatile int*)8 = 1", x)
    return usual(x)


@on_card("tan")
def asks_for_twice_the_card(usual, x):
    torch.empty(2 * torch.cuda.mem_get_info()[1], dtype=torch.uint8, device=x.device)
    return usual(x)


@on_card("sign")
def leaves_a_row_unwritten(usual, x):
    result = torch.empty_like(x)
    result[:-1] = usual(x[:-1])
    return result


@on_card("neg")
def ignores_strides(usual, x):
    return usual(x if x.is_contiguous() else x.flip(0))


@on_card("atan2")
def wrong_beside_a_frozen_input(usual, x, y):
    result = usual(x, y)
    return result if y.requires_grad else 2 * result - result.detach()


@on_card("index_select")
def checks_only_the_upper_bound(usual, x, dim, index):
    return usual(x, dim, index.clamp(min=0))


@on_card("take")
def traps_as_paddle_does(usual, x, index):
    if ((index >= x.numel()) | (index < -x.numel())).any():
        launch('asm("trap;")', x)
    return usual(x, index)


@on_card("index_fill")
def follows_a_bad_index(usual, x, dim, index, value):
    if (index >= x.shape[dim]).any():
        launch("*(volatile int*)8 = 1", x)
    return usual(x, dim, index, value)


@on_card("erf")
def writes_one_element_too_many(usual, x):
    result = usual(x)
    interface = {**result.detach().__cuda_array_interface__, "shape": (x.numel() + 1,)}
    longer = torch.as_tensor(SimpleNamespace(__cuda_array_interface__=interface), device=x.device)
    longer[-1:].add_(1)
    return result


@on_card("erfc")
def asks_for_a_later_drivers_function(usual, x):
    """No fault: libraries that were built for a newer CUDA do this."""
    function = ctypes.c_void_p()
    driver = ctypes.CDLL("libcuda.so.1")
    driver.cuGetProcAddress_v2(b"cuInit", ctypes.byref(function), 99000, ctypes.c_uint64(), None)
    return usual(x)
