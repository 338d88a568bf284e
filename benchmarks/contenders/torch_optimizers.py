"""Adam and L-BFGS in torch, on a network of fixed width. Both run until the watch stops them."""

from collections.abc import Iterator
from itertools import repeat
from math import cos, inf, pi

import torch
from numpy.typing import NDArray
from scipy.optimize import minimize

from benchmarks.contenders.torch_gradient import Block, Network
from benchmarks.problem import Problem
from benchmarks.stopwatch import Stopwatch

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
            _adam(network, watch, batches, rate, schedule)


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
