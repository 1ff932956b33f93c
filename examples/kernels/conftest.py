import os

import torch

# Without a GPU, Triton's interpreter runs the kernels. It must be chosen before they are defined.
if not torch.cuda.is_available():
    os.environ.setdefault("TRITON_INTERPRET", "1")
