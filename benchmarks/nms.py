"""The time of NMS in C++ and, with a GPU, in CUDA, on simulated candidates of THUMOS14's and ActivityNet's sizes.

    python benchmarks/nms.py

It also counts the share of the candidates that the CUDA version has to look at, which needs no GPU.
"""

import time

import torch

from tadkit.ops.nms.compiled import select_on_cpu, select_on_gpu
from tadkit.ops.nms.plain import Rule

THREADS = 256  # as in nms.cu
PROBLEMS = {  # videos, candidates of each, steps, groups, rule
    "THUMOS14": (16, 8000, 2304, 20, Rule(True, 0.1, 0.001, 0.5, 200, 0.0)),
    "ActivityNet": (128, 378, 192, 1, Rule(True, 0.1, 0.001, 0.75, 100, 0.9)),
}


def best_milliseconds(solver, *problem):
    laps = []
    for _ in range(10):
        start = time.perf_counter()
        solver(*problem)
        laps.append(time.perf_counter() - start)
    return 1000 * min(laps)


torch.manual_seed(0)
for name, (videos, count, steps, groups, rule) in PROBLEMS.items():
    starts, lengths, draws = torch.rand(3, videos, count, dtype=torch.float64)
    bounds = torch.stack([starts, starts + lengths**3 / 4], dim=2).flatten(0, 1) * steps
    scores = (0.001 + draws**8).sort(descending=True).values
    problem = bounds, scores.flatten(), torch.randint(groups, (videos * count,)), torch.arange(videos + 1) * count
    lowest = select_on_cpu(*problem, rule).scores.view(videos, count)[:, rule.max_count - 1, None]
    joined = (((scores >= lowest).sum(dim=1) / THREADS).ceil() * THREADS).clamp(max=count)
    line = f"{name}, {videos} videos: CUDA looks at {joined.mean() / count:.0%} of the candidates"
    on_gpu = torch.cuda.is_available()
    if on_gpu:
        problem = [part.cuda() for part in problem]
    line += f"; C++ {best_milliseconds(select_on_cpu, *problem, rule):.1f} ms"
    if on_gpu and select_on_gpu(*problem, rule):
        line += f"; CUDA {best_milliseconds(select_on_gpu, *problem, rule):.1f} ms"
    print(line)
