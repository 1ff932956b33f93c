"""Uses of Paddle that a tracer could miss or disturb. Tests look for its calls by their sizes."""

import pickle

import numpy as np
import paddle
from paddle import nn


class Samples(paddle.io.Dataset):
    def __len__(self):
        return 4

    def __getitem__(self, index):
        return paddle.ones([11]).cos().numpy()


def network(x):
    return nn.functional.relu(x + 1).sum()


paddle.seed(0)
print(len(list(paddle.io.DataLoader(Samples(), num_workers=1, use_shared_memory=False))))
nn.Conv2D(1, 1, 3, padding="SAME", bias_attr=False)(paddle.ones([1, 1, 12, 12]))
2 - paddle.ones([13, 2]).T
paddle.ones([14])[::-1].abs()
paddle.to_tensor(np.ones(15)).cast(paddle.int32)
paddle.scale(paddle.ones([16]), np.float32(0.5), bias=-float("inf"))
print(pickle.loads(pickle.dumps(nn.functional.relu)) is nn.functional.relu)
for full_graph in (True, False):
    print(paddle.jit.to_static(network, full_graph=full_graph)(paddle.randn([3])).item())
