"""NMS in C++ and CUDA, and the choice between them and the plain version."""

import ctypes
import functools
import itertools
import logging
import time
from collections.abc import Callable

import torch
from torch import Tensor

from ...errors import error_summary
from . import build, plain
from .plain import Picks, Rule

log = logging.getLogger(__name__)
_WORTH_A_BUILD_SECONDS = 2.0  # until the CPU has spent this long on a GPU's problems, nvcc is left alone
_LAPS = 3  # of each side in a race; the best one counts


class Race:
    """Which is faster depends on the card, the CPU and the problem, so each kind of problem is timed on both."""

    def __init__(self, on_cpu: Callable[..., Picks], on_gpu: Callable[..., Picks | None]) -> None:
        """`on_gpu` gives None if it is unusable."""
        self.on_cpu, self.on_gpu = on_cpu, on_gpu
        self.cpu_seconds = 0.0
        self.laps: dict[object, tuple[list[float], list[float]]] = {}  # by kind: the CPU's and the GPU's

    def __call__(self, bounds: Tensor, scores: Tensor, groups: Tensor, offsets: Tensor, rule: Rule) -> Picks:
        # Sizes within a factor of four count as one kind.
        sizes = (len(scores), len(offsets) - 1, rule.max_count)
        kind = (rule.soft, rule.voting_threshold > 0, *(size.bit_length() // 2 for size in sizes))
        cpu_laps, gpu_laps = self.laps.setdefault(kind, ([], []))
        if self.cpu_seconds < _WORTH_A_BUILD_SECONDS or len(cpu_laps) < _LAPS:
            use_gpu = False
        else:
            use_gpu = len(gpu_laps) < _LAPS or min(gpu_laps) < min(cpu_laps)

        start = time.perf_counter()
        picks = self.on_gpu(bounds, scores, groups, offsets, rule) if use_gpu else None
        laps = gpu_laps
        if picks is None:
            picks, laps = self.on_cpu(bounds, scores, groups, offsets, rule), cpu_laps
            self.cpu_seconds += time.perf_counter() - start
        if len(laps) < _LAPS:
            laps.append(time.perf_counter() - start)
        return picks


def select(bounds: Tensor, scores: Tensor, groups: Tensor, offsets: Tensor, rule: Rule) -> Picks:
    """`plain.select` by the fastest means at hand. The picks are on the CPU unless the CUDA version made them."""
    solver = _race_on(bounds.device) if bounds.is_cuda else select_on_cpu
    return solver(bounds, scores, groups, offsets, rule)


@functools.cache
def _race_on(device: torch.device) -> Race:
    return Race(select_on_cpu, select_on_gpu)


def select_on_gpu(bounds: Tensor, scores: Tensor, groups: Tensor, offsets: Tensor, rule: Rule) -> Picks | None:
    if (library := cuda_library(bounds.device)) is None:
        return None
    picks = run(library, bounds, scores, groups, offsets, rule)
    torch.cuda.synchronize(bounds.device)  # for the race; reading the picks would wait just as long
    return picks


def select_on_cpu(bounds: Tensor, scores: Tensor, groups: Tensor, offsets: Tensor, rule: Rule) -> Picks:
    bounds, scores, groups, offsets = bounds.cpu(), scores.cpu(), groups.cpu(), offsets.cpu()
    if library := build.cpu_library():
        return run(library, bounds, scores, groups, offsets, rule)
    return plain.select(bounds.double(), scores.double(), groups, offsets, rule)


def run(library: ctypes.CDLL, bounds: Tensor, scores: Tensor, groups: Tensor, offsets: Tensor, rule: Rule) -> Picks:
    bounds, scores = bounds.double().contiguous(), scores.double().contiguous()
    picks = Picks.none(bounds, scores)
    arguments = bounds, scores, groups, offsets, len(offsets) - 1, *rule, *picks
    if bounds.is_cuda:
        with torch.cuda.device(bounds.device):
            build.call(library.nms, *arguments, torch.empty_like(scores), torch.cuda.current_stream().cuda_stream)
    else:
        build.call(library.nms, *arguments)
    return picks


def build_cuda(major: int, minor: int) -> ctypes.CDLL:
    # Without fused multiply-adds, scores round as they do on the CPU.
    return build.load(["nms.cu"], (f"-arch=sm_{major}{minor}", "--fmad=false"))


@functools.cache
def cuda_library(device: torch.device) -> ctypes.CDLL | None:
    """The CUDA version, once it has matched the plain one on this device; otherwise None, after a notice."""
    try:
        library = build_cuda(*torch.cuda.get_device_capability(device))
        verify(library, device)
    except Exception as error:  # a missing or broken toolchain fails in many ways
        log.info(f"NMS runs on the CPU, with the same results: its CUDA version is unusable ({error_summary(error)}).")
        return None
    return library


def verify(library: ctypes.CDLL, device: torch.device) -> None:
    """Raises AssertionError unless the library agrees with the plain version on a small problem."""
    generator = torch.Generator().manual_seed(0)
    starts, lengths, scores = torch.rand(3, 600, generator=generator, dtype=torch.float64)
    bounds, groups = torch.stack([starts, starts + lengths / 4], 1), torch.arange(600) % 3
    scores, offsets = scores.sort(descending=True).values, torch.tensor([0, 590, 600])
    for soft, voting_threshold in itertools.product((True, False), (0.0, 0.7)):
        rule = Rule(soft, 0.3, 0.01, 0.5, 20, voting_threshold)
        expected = plain.select(bounds, scores, groups, offsets, rule)
        actual = run(library, bounds.to(device), scores.to(device), groups.to(device), offsets.to(device), rule)
        torch.testing.assert_close(actual, expected, check_device=False)
