import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from tadkit.ops.boundary_pooling import MAX_REGION, boundary_pool


def plain_pool(x, proposals, widths, starts, lengths):
    half, rows = x.shape[1] // 2, []
    for (a, b), width, start, length in zip(*(t.tolist() for t in (proposals, widths, starts, lengths)), strict=True):
        inner, outer, parts = max(width / 4, 1), max(width / 10, 1), []
        for region, channels in (((a - outer, a + inner), x[:, :half]), ((b - inner, b + outer), x[:, half:])):
            first, last = (start + min(max(round(end), 0), length - 1) for end in region)
            parts.append(channels[first : last + 1].amax(dim=0))
        rows.append(torch.cat(parts))
    return torch.stack(rows)


def problem(lengths, seed=0, count=12, first_row=0):
    """Clips with a gap after each; proposals from tiny to far longer than their clip, some outside it."""
    torch.manual_seed(seed)
    lengths = torch.tensor(lengths)
    stops = first_row + (lengths + 1).cumsum(0)
    clip = torch.randint(len(lengths), (count,))
    starts, lengths = (stops - lengths - 1)[clip], lengths[clip]
    centres = (torch.rand(count, 1, dtype=torch.float64) * 1.4 - 0.2) * lengths[:, None]
    reach = (2 * torch.randn(count, 2, dtype=torch.float64) - 1).exp() * lengths[:, None]
    x = torch.rand(int(stops[-1]), 4, dtype=torch.float64)
    return x, centres + reach * torch.tensor([-1, 1]), reach.sum(dim=1), starts, lengths


@given(
    st.lists(st.integers(1, 70), min_size=1, max_size=4),
    st.integers(0, 1000),
    st.sampled_from([torch.bfloat16, torch.float32]),
    st.booleans(),
)
def test_values_match_a_plain_loop(lengths, seed, dtype, training):
    x, *geometry = problem(lengths, seed)
    x = (x - 0.3).relu().to(dtype).requires_grad_(training)
    assert torch.equal(boundary_pool(x, *geometry, max(lengths)), plain_pool(x, *geometry))


@pytest.mark.parametrize("length", [1, 2, 3, 31, 32, 33])
def test_a_region_can_be_the_whole_clip(length):
    geometry = torch.tensor([[0.0, length - 1]]), torch.tensor([1e6]), torch.tensor([0]), torch.tensor([length])
    x = torch.eye(length).repeat(1, 2)
    assert boundary_pool(x, *geometry, length).eq(1).all()


@pytest.mark.parametrize("first_row", [0, MAX_REGION - 20])  # where the rows' low bits wrap round
def test_gradients_match_a_plain_loop(first_row):
    x, *geometry = problem([40, 9], count=30, first_row=first_row)
    weights = torch.randn(30, 4, dtype=torch.float64)
    fast, plain = (
        torch.autograd.grad(pooled, x, weights)
        for pooled in (boundary_pool(x.requires_grad_(), *geometry, 40), plain_pool(x, *geometry))
    )
    torch.testing.assert_close(fast, plain)


def test_gradcheck():
    x, *geometry = problem([11, 1, 6])
    assert torch.autograd.gradcheck(lambda x: boundary_pool(x, *geometry, 11), x.requires_grad_())


@pytest.mark.gpu
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32])
def test_a_gpu_matches_the_cpu(dtype):
    x, *geometry = problem([64, 1, 37], count=200)
    results = []
    for device in ("cpu", "cuda"):
        inputs = x.to(device, dtype).requires_grad_()
        pooled = boundary_pool(inputs, *(tensor.to(device) for tensor in geometry), 64)
        results.append((pooled, *torch.autograd.grad(pooled.sum(), inputs)))
    torch.testing.assert_close(*results, check_device=False)
