"""Gradient methods in torch, on a network of fixed width. Each runs until the watch stops it."""

from collections.abc import Iterator
from itertools import repeat
from math import cos, inf, pi

import torch
from numpy.typing import NDArray
from scipy.optimize import minimize

from benchmarks.contenders.torch_gradient import Block, Network
from benchmarks.problem import Problem
from benchmarks.stopwatch import Stopwatch

_MOMENTUM = 0.93
_CACHED_ACTIVATIONS = 2**18  # per thread: a full batch goes in blocks that stay in the cache


def solve(
    problem: Problem,
    watch: Stopwatch,
    method: str,
    width: int,
    rate: float | None = None,
    batch: int | None = None,
    schedule: float = inf,
) -> None:
    torch.manual_seed(0)
    torch.set_flush_denormal(True)  # dead neurons decay into subnormal numbers, which are slow
    network = Network(problem, width)
    all_rows = network.blocks(_CACHED_ACTIVATIONS * torch.get_num_threads() // width)
    watch.start()
    with torch.inference_mode():
        if method == "L-BFGS":
            _lbfgs(network, watch, all_rows)
        else:
            batches = _minibatches(network, batch) if batch else repeat(all_rows)
            (_adam if method == "Adam" else _orthogonal)(network, watch, batches, rate, schedule)


def _minibatches(network: Network, rows: int) -> Iterator[list[Block]]:
    while True:
        yield from ([block] for block in network.blocks(rows, shuffle=True))


def _adam(
    network: Network, watch: Stopwatch, batches: Iterator[list[Block]], rate: float, schedule: float
) -> None:
    """The rate follows a cosine to zero over `schedule` seconds."""
    theta, steps = network.theta, torch.zeros(())
    state = [theta], [theta.grad], [torch.zeros_like(theta)], [torch.zeros_like(theta)], [], [steps]
    for blocks in batches:
        network.backward(blocks)
        steps.add_(1)
        # The kernel behind Adam(fused=True), whose Python wrapper costs as much as a minibatch.
        torch._fused_adam_(
            *state,
            lr=rate * cos(pi / 2 * min(watch.seconds / schedule, 1)) ** 2,
            beta1=0.9,
            beta2=0.999,
            weight_decay=0.0,
            eps=1e-8,
            amsgrad=False,
            maximize=False,
        )
        watch.offer(network.weights)


def _orthogonal(
    network: Network, watch: Stopwatch, batches: Iterator[list[Block]], rate: float, schedule: float
) -> None:
    """The steps of surefit's own minibatch rounds: each a falling share of its layer's length."""
    (*layers, intercept), (*slopes, slope) = map(network.parts, (network.theta, network.theta.grad))
    means, factors = [torch.zeros_like(each) for each in layers], [None, None]
    for step, blocks in enumerate(batches):
        network.backward(blocks)
        left = max(1 - watch.seconds / schedule, 0) * min((step + 1) / 20, 1)
        for at, share in enumerate((1.0, 0.4)):
            ahead = slopes[at].lerp(means[at].lerp_(slopes[at], 1 - _MOMENTUM), _MOMENTUM)
            if len(ahead) > 1:
                if step < 5 or not step % 6:
                    values, axes = torch.linalg.eigh(ahead @ ahead.T)
                    factors[at] = (
                        axes * (values.abs() + 1e-5 * values.sum() + 1e-30).rsqrt() @ axes.T
                    )
                ahead = factors[at] @ ahead
            length = (layers[at].norm() / (ahead.norm() + 1e-30)).item()
            layers[at].sub_(ahead, alpha=rate * share * left * length)
        intercept.sub_(slope, alpha=0.3 * left)
        watch.offer(network.weights)


def _lbfgs(network: Network, watch: Stopwatch, blocks: list[Block]) -> None:
    """SciPy drives the torch gradient: torch.optim.LBFGS spends longer on each step."""
    theta, gradient = network.theta.numpy(), network.theta.grad.numpy()

    def evaluate(point: NDArray) -> tuple[float, NDArray]:
        theta[:] = point
        return network.backward(blocks, with_value=True), gradient.astype(float)

    def stepped(_: NDArray) -> None:
        watch.offer(network.weights)

    point = theta.astype(float)
    options = {"maxiter": 10**9, "maxfun": 10**9, "ftol": 0, "gtol": 0}
    while True:  # a line search that fails on a kink ends the call, so start afresh from there
        point = minimize(
            evaluate, point, method="L-BFGS-B", jac=True, callback=stepped, options=options
        ).x
        evaluate(point)
        stepped(point)
