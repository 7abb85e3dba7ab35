import math

import pytest
import torch
import torch.nn.functional as F
from scipy.stats import wasserstein_distance

from tadkit.errors import TadkitError
from tadkit.modeling.bma import BoundaryMeasureAlignment as BMA

VARIANTS = [
    {},
    {"unit": "step"},
    {"power": 2},
    {"power": 2, "unit": "step", "iterations": 2},
    {"loss": "exact"},
    {"loss": "exact", "power": 2},
    {"loss": "bce"},
    {"loss": "l2"},
    {"loss": "kl"},
]
every_variant = pytest.mark.parametrize("settings", VARIANTS, ids=str)
both_units = pytest.mark.parametrize("unit", ["video", "step"])


@pytest.fixture(params=[torch.float32, torch.bfloat16], ids=["float32", "bf16"])
def dtype(request):
    """The type of the model's output, with autocast on for bfloat16."""
    torch.manual_seed(0)
    with torch.autocast("cpu", torch.bfloat16, enabled=request.param == torch.bfloat16):
        yield request.param


def prefix(lengths, length, device="cpu"):
    return torch.arange(length, device=device) < torch.tensor(lengths, device=device)[:, None]


def by_definition(trajectory, segments, unit="video", loss="sinkhorn", power=1, iterations=20, sigma=1.0, epsilon=0.05):
    """The start and end costs of one video, dense and in float64."""
    length = len(trajectory)
    steps = torch.arange(length, dtype=torch.float64)
    times = steps / length if unit == "video" else steps
    cost = (times[:, None] - times).abs() ** power
    rise = F.pad(trajectory.double().diff(), (1, 0))
    costs = []
    for response, boundaries in zip((rise.relu(), (-rise).relu()), segments.T, strict=True):
        mu = (response + 1e-6) / (response + 1e-6).sum()
        distances = (steps - boundaries.clamp(0, length - 1).round()[:, None]) / sigma
        nu = (torch.exp(-(distances**2) / 2) * (distances.abs() <= 12)).sum(0)
        nu = nu / nu.sum()
        if loss == "sinkhorn":
            g = torch.zeros_like(nu)
            for _ in range(iterations):
                f = mu.log() - (g - cost / epsilon).logsumexp(1)
                g = nu.log() - (f - cost / epsilon).logsumexp(1)
            costs.append(((f[:, None] + g - cost / epsilon).exp() * cost).sum())
        elif loss == "exact":
            costs.append(torch.tensor(wasserstein_distance(times, times, mu.detach(), nu)))
        elif loss == "bce":
            costs.append(F.binary_cross_entropy(response.clamp(min=1e-6), nu / nu.max()))
        else:
            costs.append(
                F.kl_div(mu.log(), nu, reduction="sum") if loss == "kl" else F.mse_loss(mu, nu, reduction="sum")
            )
    return torch.stack(costs)


@pytest.mark.parametrize(
    "settings",
    [*VARIANTS[:5], *VARIANTS[6:], {"loss": "exact", "unit": "step"}, {"sigma": 9.0, "epsilon": 0.1, "iterations": 3}],
    ids=str,
)
def test_value_and_gradient_match_the_definition(dtype, settings):
    trajectory = torch.rand(1, 64).to(dtype).requires_grad_()
    segments = torch.tensor([[-3.0, 10.4], [20.6, 41.0], [21.2, 99.0]])
    loss = BMA(weight=0.3, **settings)(trajectory, prefix([64], 64), segments[None])
    expected = 0.3 * by_definition(trajectory[0], segments, **settings).sum()
    assert loss.dtype == torch.float32 and loss.item() == pytest.approx(expected.item(), rel=1e-5)
    if expected.requires_grad:
        ours, theirs = (torch.autograd.grad(value, trajectory)[0].float() for value in (loss, expected))
        assert (ours - theirs).abs().max() <= (1e-5 if dtype == torch.float32 else 1e-2) * theirs.abs().max()


def cost_of_shifts(shifts, dtype, **settings):
    trajectory = (torch.arange(256) >= 60 + torch.tensor(shifts)[:, None]).to(dtype)
    segments = torch.tensor([60.0, 300.0]).expand(len(shifts), 1, 2)
    return BMA(sides="start", **settings).align(trajectory, prefix([256] * len(shifts), 256), segments).costs[:, 0]


def test_in_steps_a_shift_costs_its_length(dtype):
    shifts = [4, 5, 8, 32, 128, -18, -50]
    assert cost_of_shifts(shifts, dtype, unit="step").tolist() == pytest.approx(list(map(abs, shifts)), rel=0.02)
    # When the edge comes a little early, 20 iterations have not converged, in a dense solver either.
    assert cost_of_shifts([-4, -8], dtype, unit="step").tolist() == pytest.approx([4, 8], abs=0.5)
    assert cost_of_shifts([-4, -8], dtype, unit="step", iterations=200).tolist() == pytest.approx([4, 8], rel=0.02)


@both_units
def test_the_cost_grows_with_the_shift(dtype, unit):
    assert (cost_of_shifts([0, 1, 2, 4, 8, 32, 128], dtype, unit=unit).diff() > 0).all()


@both_units
def test_descent_moves_the_measure_towards_a_far_target(dtype, unit):
    steps = torch.arange(256.0)
    logits = (torch.where(steps >= 60, 2.0, -2.0) + 0.05 * torch.randn(256))[None].requires_grad_()
    bma, optimiser, means = BMA(unit=unit, sides="start"), torch.optim.Adam([logits], lr=0.05), []
    for _ in range(60):
        alignment = bma.align(logits.sigmoid().to(dtype), prefix([256], 256), torch.tensor([[[160.0, 300.0]]]))
        means.append((alignment.predicted[0, 0] * steps).sum().item())
        optimiser.zero_grad()
        alignment.costs.sum().backward()
        optimiser.step()
    assert abs(means[-1] - 160) < abs(means[0] - 160) / 2


@every_variant
def test_a_video_does_not_depend_on_padding_or_its_batch(dtype, settings):
    bma, lengths = BMA(**settings), [70, 33, 50]
    mask, present = prefix(lengths, 80), prefix([3, 1, 0], 4)
    trajectories = torch.rand(3, 80).to(dtype).masked_fill(~mask, math.nan).requires_grad_()
    segments = (torch.rand(3, 4, 2) * 70).sort().values.masked_fill(~present[..., None], math.nan)
    together = bma(trajectories, mask, segments, present)
    apart = sum(
        bma(trajectories[None, row, :length], prefix([length], length), [segments[row, present[row]]])
        for row, length in enumerate(lengths[:2])
    )
    torch.testing.assert_close(together, apart / 2)
    torch.testing.assert_close(*(torch.autograd.grad(loss, trajectories) for loss in (together, apart / 2)))


@every_variant
@pytest.mark.parametrize("pair", [False, True])
def test_awkward_videos_give_finite_values(dtype, settings, pair):
    signal = torch.rand(8, 48)
    signal[3], signal[4], signal[5] = 0, 1, torch.arange(48) % 2
    signal = signal.to(dtype).requires_grad_()
    one, outside = torch.tensor([[0.0, 5.0]]), torch.tensor([[-90.0, -4.0], [100.0, math.inf]])
    segments = [torch.zeros(0, 2), one, one, one, one, one, outside, (torch.rand(200, 2) * 48).sort().values]
    alignment = BMA(**settings).align((signal, signal) if pair else signal, prefix([48, 0, 1, *[48] * 5], 48), segments)
    alignment.costs.sum().backward()
    assert all(part.isfinite().all() for part in (*alignment, signal.grad))
    assert alignment.counted.tolist() == [False, False, *[True] * 6]
    assert not alignment.costs[:2].any() and not signal.grad[:2].any() and signal.grad[6:].any()


@every_variant
def test_a_batch_without_actions_costs_nothing(dtype, settings):
    trajectory = torch.rand(2, 9, dtype=dtype, requires_grad=True)
    loss = BMA(**settings)(trajectory, prefix([9, 4], 9), torch.zeros(2, 0, 2))
    loss.backward()
    assert loss == 0 and not trajectory.grad.any()


def test_sides_and_responses_are_parts_of_the_whole():
    trajectory, rest = torch.rand(2, 30), (prefix([30, 20], 30), torch.rand(2, 3, 2) * 20)
    whole, rise = BMA().align(trajectory, *rest), F.pad(trajectory.diff(), (1, 0))
    torch.testing.assert_close(BMA().align((rise.relu(), (-rise).relu()), *rest), whole)
    for column, side in enumerate(("start", "end")):
        torch.testing.assert_close(BMA(sides=side).align(trajectory, *rest).costs[:, 0], whole.costs[:, column])


def test_noise_has_its_deviation_and_is_drawn_only_when_asked_for():
    inputs = torch.full((1, 200), 0.5), prefix([200], 200), torch.tensor([[[50.0, 90.0]]])
    torch.manual_seed(0)
    state, noisy = torch.get_rng_state(), BMA(noise=0.03)
    assert BMA()(*inputs) == noisy.eval()(*inputs) and torch.equal(state, torch.get_rng_state())
    found = noisy.train()(*inputs)
    torch.set_rng_state(state)
    torch.testing.assert_close(found, BMA()(inputs[0] + 0.03 * torch.randn(1, 200), *inputs[1:]))


def test_the_plan_accounts_for_the_cost_and_the_marginal_error():
    torch.manual_seed(0)
    bma, segments = BMA(sides="start", iterations=2), [torch.tensor([[5.0, 9.0], [30.0, 40.0]]), torch.zeros(0)]
    alignment = bma.align(torch.rand(2, 60), prefix([50, 60], 60), segments)
    mu, nu = alignment.predicted[0, 0, :50], alignment.target[0, 0, :50]
    (plan, cell), steps = bma.plan(mu, nu), torch.arange(50)
    assert cell == 1
    torch.testing.assert_close((plan * (steps[:, None] - steps).abs() / 50).sum(), alignment.costs[0, 0])
    torch.testing.assert_close((plan.sum(1) - mu).abs().sum(), alignment.marginal_error)
    coarse, cell = bma.plan(mu, nu, max_cells=10)
    torch.testing.assert_close(coarse, plan.view(10, cell, 10, cell).sum((1, 3)))


@every_variant
def test_runs_on_the_meta_device_and_holds_no_state(settings):
    bma, trajectory = BMA(noise=0.1, **settings), torch.empty(2, 40, device="meta", requires_grad=True)
    bma(trajectory, prefix([40, 9], 40, "meta"), torch.empty(2, 3, 2, device="meta")).backward()
    assert trajectory.grad.shape == (2, 40) and not bma.state_dict()


def test_traces_as_one_graph():
    trajectory, bma = torch.rand(2, 40, requires_grad=True), BMA()
    inputs = trajectory, prefix([40, 9], 40), torch.rand(2, 3, 2) * 9, prefix([3, 1], 3)
    losses = torch.compile(bma, fullgraph=True, backend="aot_eager")(*inputs), bma(*inputs)
    torch.testing.assert_close(*losses)
    torch.testing.assert_close(*(torch.autograd.grad(loss, trajectory) for loss in losses))


@pytest.mark.gpu
@every_variant
def test_a_cuda_graph_gives_the_result_of_the_cpu(settings):
    def step(trajectory, *rest):
        loss = BMA(**settings)(trajectory.requires_grad_(), *rest)
        return loss.detach(), torch.autograd.grad(loss, trajectory)[0]

    torch.manual_seed(0)
    inputs = torch.rand(2, 300), prefix([300, 90], 300), torch.rand(2, 3, 2) * 90, prefix([3, 1], 3)
    static, graph = [part.cuda() for part in inputs], torch.cuda.CUDAGraph()
    step(*static)
    with torch.cuda.graph(graph):
        found = step(*static)
    static[0].detach().copy_(inputs[0].uniform_())
    graph.replay()
    for ours, theirs in zip(found, step(*inputs), strict=True):
        assert (ours.cpu() - theirs).abs().max() <= 1e-3 * theirs.abs().max()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"sigma": 0}, "sigma: the value should be greater than 0"),
        ({"epsilom": 1}, "Did you mean 'epsilon'"),
        ({"enabled": False}, "Leave it out"),
        ({"loss": "exact", "power": 0.5}, "power of 1 or more"),
    ],
)
def test_bad_settings_are_explained(settings, message):
    with pytest.raises(TadkitError, match=message):
        BMA(**settings)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("evidence", torch.rand(2, 9, 5)),
        ("mask", torch.ones(2, 9)),
        ("segments", torch.rand(3, 1, 2)),
        ("segments", [torch.rand(1, 2)]),
        ("segments", [torch.rand(1, 2), torch.rand(2, 3)]),
        ("present", torch.ones(2, 4, dtype=torch.bool)),
    ],
)
def test_bad_shapes_are_explained(name, value):
    with pytest.raises(TadkitError, match=f"{name} must be"):
        BMA()(**{"evidence": torch.rand(2, 9), "mask": prefix([9, 9], 9), "segments": torch.rand(2, 1, 2), name: value})
