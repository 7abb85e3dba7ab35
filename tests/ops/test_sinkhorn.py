import math

import numpy as np
import pytest
import torch

from tadkit.errors import TadkitError
from tadkit.ops import sinkhorn_cost, sinkhorn_plan, sinkhorn_transport, wasserstein_cost


@pytest.fixture(scope="module")
def ot():
    import ot

    return ot


def measures(rows, length, zeros=0.0):
    generator = torch.Generator().manual_seed(length)
    mass, draws = torch.rand(2, 2, rows, length, generator=generator, dtype=torch.float64)
    mass = mass**4 * (draws >= zeros)
    return (mass / mass.sum(-1, keepdim=True)).unbind()


def costs(length, spacing, power=1):
    steps = torch.arange(length, dtype=torch.float64)
    return (spacing * (steps[:, None] - steps).abs()) ** power


def dense_plan(mu, nu, cost, epsilon, iterations):
    log_k, g = -cost / epsilon, torch.zeros_like(nu)
    for _ in range(iterations):
        f = mu.log() - (log_k + g).logsumexp(1)
        g = nu.log() - (log_k + f[:, None]).logsumexp(0)
    return (f[:, None] + log_k + g).exp()


@pytest.mark.filterwarnings("ignore:Sinkhorn did not converge", "ignore:divide by zero")
@pytest.mark.parametrize(("spacing", "iterations"), [(1 / 60, 20), (1.0, 20), (0.16, 1), (0.17, 50)])
def test_value_matches_pot(ot, spacing, iterations):
    mu, nu = measures(2, 60, zeros=0.3)
    found = sinkhorn_cost(mu, nu, epsilon=0.05, iterations=iterations, spacing=spacing)
    cost = costs(60, spacing).numpy()
    for row in range(2):  # POT starts with its second measure
        plan = ot.bregman.sinkhorn_log(nu[row].numpy(), mu[row].numpy(), cost, 0.05, numItermax=iterations, stopThr=0)
        assert found[row].item() == pytest.approx((plan * cost).sum(), rel=1e-9)


@pytest.mark.parametrize(
    ("spacing", "power", "span"),
    [
        (0.02, 1, math.inf),
        (0.02, 1, 1),
        (0.199, 1, 10),
        (1, 1, math.inf),
        (0.02, 2, 1),
        (0.02, 0.5, 1),
        (1, 2, math.inf),
    ],
)
@pytest.mark.parametrize("mass", [1, 1e-9])
def test_value_error_and_gradients_match_a_dense_solver(spacing, power, span, mass):
    mu, nu = measures(1, 50)
    mu, nu = (mass * mu).requires_grad_(), (3 * nu).requires_grad_()
    found = sinkhorn_transport(mu, nu, epsilon=0.05, iterations=20, spacing=spacing, power=power, span=span)
    cost = costs(50, spacing, power)
    plan = dense_plan(mu[0], nu[0], cost, 0.05, 20)
    torch.testing.assert_close(found.cost[0], (plan * cost).sum())
    torch.testing.assert_close(found.marginal_error[0], (plan.sum(1) - mu).abs().sum())
    gradients = (torch.autograd.grad(value, (mu, nu)) for value in (2 * found.cost, 2 * (plan * cost).sum()))
    for ours, theirs, measure in zip(*gradients, (mu, nu), strict=True):
        torch.testing.assert_close(ours * measure, theirs * measure, rtol=1e-6, atol=1e-9)


@pytest.mark.parametrize("spacing", [0.02, 2.0])
def test_gradcheck(spacing):
    inputs = [(measure + 0.01).requires_grad_() for measure in measures(2, 7)]
    assert torch.autograd.gradcheck(
        lambda *both: sinkhorn_cost(*both, epsilon=0.05, iterations=3, spacing=spacing), inputs
    )


@pytest.mark.parametrize("spacing", [0.02, 1.0])
def test_zeros_get_no_gradient_and_leave_the_others_right(spacing):
    mu, nu = (measure.requires_grad_() for measure in measures(1, 40, zeros=0.6))
    found = torch.autograd.grad(sinkhorn_cost(mu, nu, epsilon=0.05, iterations=20, spacing=spacing), (mu, nu))
    cost = costs(40, spacing)
    expected = torch.autograd.grad((dense_plan(mu[0], nu[0], cost, 0.05, 20) * cost).sum(), (mu, nu))
    for ours, theirs, measure in zip(found, expected, (mu, nu), strict=True):
        torch.testing.assert_close(ours, torch.where(measure > 0, theirs, 0), rtol=1e-6, atol=1e-6)


@pytest.mark.parametrize("span", [8, math.inf])
@pytest.mark.parametrize("power", [1, 2])
def test_each_row_has_its_own_mask_and_spacing(power, span):
    mu, nu = measures(3, 40)
    ranges, spacing = [slice(0, 40), slice(0, 9), slice(25, 33)], torch.tensor([0.025, 1.0, 0.125])
    mask = torch.zeros(3, 40, dtype=torch.bool)
    for row, steps in enumerate(ranges):
        mask[row, steps] = True
    settings = {"epsilon": 0.05, "iterations": 5, "power": power}
    found = sinkhorn_transport(
        mu.masked_fill(~mask, math.nan), nu, spacing=spacing, mask=mask, span=span, **settings
    ).cost
    for row, steps in enumerate(ranges):
        alone = sinkhorn_transport(mu[None, row, steps], nu[None, row, steps], spacing=spacing[row], **settings).cost
        torch.testing.assert_close(found[row], alone[0])


def test_a_row_without_mass_costs_nothing_and_a_broken_one_shows():
    mu, nu = (measure.float() for measure in measures(5, 8))
    mu[0], nu[1], mu[2, 3], mu[3, 3] = 0, 0, math.nan, -0.1
    cost = sinkhorn_cost(mu.requires_grad_(), nu, epsilon=0.05, iterations=4)
    cost.sum().backward()
    assert cost[:2].tolist() == [0, 0] and not mu.grad[:2].any()
    assert cost[2:4].isnan().all() and cost[4] > 0


@pytest.mark.parametrize("spacing", [1.0, 1e-5])
def test_a_hundred_thousand_steps_keep_their_precision(spacing):
    mu, nu = torch.zeros(2, 1, 100_000)
    mu[0, 10], mu[0, 30_010], nu[0, 99_990] = 0.25, 0.75, 1
    cost = sinkhorn_cost(mu.requires_grad_(), nu, epsilon=0.05, iterations=2, spacing=spacing)
    cost.backward()
    assert cost.item() == pytest.approx(77_480 * spacing, rel=1e-6)
    assert mu.grad[0, [10, 30_010]].tolist() == pytest.approx([22_500 * spacing, -7_500 * spacing], rel=1e-5)


def test_half_precision_and_strided_input_is_solved_in_float32():
    mu, nu = (measure.bfloat16().T for measure in measures(20, 3))
    found = sinkhorn_cost(mu, nu, epsilon=0.05, iterations=5)
    expected = sinkhorn_cost(mu.double().contiguous(), nu.double().contiguous(), epsilon=0.05, iterations=5)
    torch.testing.assert_close(found, expected.float())


@pytest.mark.parametrize("power", [1, 2])
def test_plan_is_the_dense_plan_summed_over_cells(power):
    mu, nu = (measure[0] for measure in measures(1, 22, zeros=0.3))
    found = sinkhorn_plan(mu, nu, epsilon=0.05, iterations=7, spacing=0.1, power=power, cell=4)
    plan = torch.nn.functional.pad(dense_plan(mu, nu, costs(22, 0.1, power), 0.05, 7), (0, 2, 0, 2))
    torch.testing.assert_close(found, plan.view(6, 4, 6, 4).sum((1, 3)))


@pytest.mark.parametrize("power", [1, 1.5, 2])
def test_exact_cost_matches_pot_and_has_the_right_gradient(ot, power):
    mu, nu = measures(3, 30, zeros=0.3)
    expected = [ot.emd2(a.numpy(), b.numpy(), costs(30, 1, power).numpy()) for a, b in zip(mu, nu, strict=True)]
    np.testing.assert_allclose(wasserstein_cost(mu, nu, power=power), expected, rtol=1e-9)
    assert torch.autograd.gradcheck(lambda x: wasserstein_cost(x.softmax(-1), nu, power=power), mu.requires_grad_())


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"nu": torch.ones(2, 4)}, "must both be"),
        ({"epsilon": 0}, "must be positive"),
        ({"iterations": 0}, "must be positive"),
        ({"spacing": -1}, "spacing must be positive"),
        ({"spacing": torch.ones(3)}, "one per row"),
        ({"mask": torch.ones(2, 5)}, "mask must be bool"),
        ({"mu": torch.ones(1, 4097), "nu": torch.ones(1, 4097), "power": 2}, "limited to 4096 steps"),
    ],
)
def test_bad_arguments_are_explained(change, message):
    with pytest.raises(TadkitError, match=message):
        sinkhorn_transport(**{"mu": torch.ones(2, 5), "nu": torch.ones(2, 5), "epsilon": 1, "iterations": 1, **change})
