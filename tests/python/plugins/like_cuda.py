"""Operators that meet a bad index as CUDA's kernels do: after that, the process can run nothing."""

import torch

# PyTorch adds this to every CUDA error.
ADVICE = "Compile with `TORCH_USE_CUDA_DSA` to enable device-side assertions."
faults = []


def plant(name, words, edit=lambda argument: argument):
    usual = getattr(torch, name)

    def kernel(*arguments):
        try:
            if not faults:
                return usual(*map(edit, arguments))
        except (IndexError, RuntimeError) as error:
            if "Dimension out of range" in str(error):
                raise
            faults.append(words)
        raise RuntimeError(f"CUDA error: {faults[0]}\n{ADVICE}")

    setattr(torch, name, kernel)


def clamped(argument):
    is_index = torch.is_tensor(argument) and argument.dtype == torch.int64
    return argument.clamp(min=0) if is_index else argument


plant("gather", "device-side assert triggered")
plant("take", "unspecified launch failure")
plant("index_select", "device-side assert triggered", clamped)
plant("index_fill", "an illegal memory access was encountered")
