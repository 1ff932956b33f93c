"""`models.py FRAMEWORK` trains the examples' models; with a trace, it replays their forward lines.

Either way it prints the operators that the framework's profiler saw in the forward passes.
"""

import importlib
import json
import sys
from collections import Counter
from pathlib import Path

sys.path.append(str(Path(__file__).parents[3] / "examples"))
name = sys.argv[1]
framework = importlib.import_module(name)
example = importlib.import_module(f"train_{name}")


def profiled(work):
    if name == "torch":
        with framework.profiler.profile() as profile:
            work()
        return Counter(event.name for event in profile.events() if event.cpu_parent is None)
    with framework.profiler.Profiler(on_trace_ready=lambda _: None) as profile:
        work()
    nodes, seen = list(profile.profiler_result.get_data().values()), Counter()
    while nodes:
        node = nodes.pop()
        if node.name.endswith(" dygraph"):
            seen[node.name] += 1
        else:
            nodes += node.children_node
    return seen


def train():
    built = [example.build(model) for model in ("resnet18", "transformer")]
    labels, losses = framework.zeros([2], dtype=framework.int64), []
    cross_entropy = framework.nn.functional.cross_entropy
    framework.ones([1001])
    seen = profiled(lambda: losses.extend(cross_entropy(m(x), labels) for m, x, _ in built))
    framework.ones([1002])
    for loss, (_, _, optimiser) in zip(losses, built, strict=True):
        loss.backward()
        optimiser.step()
    weights = [next(iter(model.parameters())).sum().item() for model, _, _ in built]
    return {"operators": seen, "results": [loss.item() for loss in losses] + weights}


def tensor(shape, dtype, is_contiguous=True, strides=None, stop_gradient=False):
    made = framework.zeros(shape, dtype=getattr(framework, dtype))
    made = made.requires_grad_(dtype == "float32" and not stop_gradient).clone()
    return made.flatten().as_strided(shape, strides) if strides else made


class List:
    def __getitem__(self, items):
        return list(items) if isinstance(items, tuple) else [items]


def replay(trace):
    lines = Path(trace).read_text().splitlines()
    start, end = (i for i, line in enumerate(lines) if line.startswith(f"{name}.ones(list[100"))
    words = {"Tensor": tensor, "list": List(), "tuple": lambda *items: items, name: framework}
    words["given"] = lambda *args, **kwargs: (args, kwargs)
    calls = []
    for line in lines[start + 1 : end]:
        call, count = line.split("  # ")
        api, _, arguments = call.partition("(")
        for _ in range(int(count.split()[0])):
            args, kwargs = eval(f"given({arguments}", words)
            if api.endswith("multi_head_attention_forward"):
                # A line cannot say that query, key and value are one tensor.
                args = (args[0],) * 3 + args[3:]
            calls.append((eval(api, words), args, kwargs))
    return {"operators": profiled(lambda: [f(*args, **kwargs) for f, args, kwargs in calls])}


result = replay(sys.argv[2]) if sys.argv[2:] else train()
print(json.dumps({**result, "imported": sorted({"paddle", "torch", "opdiff"} & set(sys.modules))}))
