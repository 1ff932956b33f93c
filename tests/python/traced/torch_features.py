"""Uses of PyTorch that a tracer could miss or disturb. Tests look for its calls by their sizes."""

import contextlib
import sys
import threading
import traceback

import torch
from torch import nn


class Samples(torch.utils.data.Dataset):
    def __len__(self):
        return 4

    def __getitem__(self, index):
        return torch.ones(11).cos()


class Custom(torch.autograd.Function):
    @staticmethod
    def forward(context, x):
        return x.clone()

    @staticmethod
    def backward(context, gradient):
        return gradient.contiguous().erf()


def show_size(graph, inputs):
    print("nodes", len(graph.graph.nodes))
    return graph


def main():
    for method in ("fork", "spawn"):
        loader = torch.utils.data.DataLoader(
            Samples(), num_workers=1, multiprocessing_context=method
        )
        print(len(list(loader)))
    thread = threading.Thread(target=lambda: torch.ones(12).tan())
    thread.start()
    thread.join()
    Custom.apply(torch.ones(13, requires_grad=True)).sum().backward()
    torch.ones(14, 2, requires_grad=True).T[..., None, 1:].exp()
    torch.ones(15).to_sparse().abs()
    with torch.device("meta"):
        nn.Linear(16, 16)
    with torch.autocast("cpu"):
        torch.ones(17) @ torch.ones(17)
    torch.ones(1, 2, 20, 2).contiguous(memory_format=torch.channels_last)
    with contextlib.suppress(RuntimeError):
        torch.einsum('"\n#', torch.ones(18))
    try:
        torch.ones(19).view(2)
    except RuntimeError:
        print([frame.filename for frame in traceback.extract_tb(sys.exc_info()[2])])
    # Each warning names this file.
    torch.ones(1).var()
    nn.functional.softmax(torch.ones(2))

    torch.manual_seed(0)
    layer = nn.TransformerEncoderLayer(8, 2, 16, batch_first=True)
    encoder, x = nn.TransformerEncoder(layer, 1).eval(), torch.randn(2, 3, 8)
    with torch.no_grad():
        # Only the fused path gives zeros for the padding.
        print(encoder(x, src_key_padding_mask=torch.arange(6).view(2, 3) == 2).tolist())
        print(torch.compile(encoder, backend=show_size, fullgraph=True)(x).tolist())


if __name__ == "__main__":
    main()
