"""A contender's process: `python -m benchmarks.worker MODULE` runs the jobs on its input."""

import os
import sys
from collections.abc import Callable
from contextlib import suppress
from importlib import import_module
from typing import IO

from benchmarks.memory import PeakMemory
from benchmarks.messages import Finished, Iterate, Job, receive, send
from benchmarks.problem import Weights
from benchmarks.stopwatch import Stop, Stopwatch


def serve(module: str) -> None:
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # whatever a solver prints must stay out of the replies
    solve = import_module(f"benchmarks.contenders.{module}").solve

    with suppress(EOFError, KeyboardInterrupt):
        while True:
            send(replies, _run(solve, receive(sys.stdin.buffer), replies))


def _run(solve: Callable[..., Weights | None], job: Job, replies: IO[bytes]) -> Finished:
    memory = PeakMemory()

    def submit(seconds: float, weights: Weights) -> bool:
        send(replies, Iterate(seconds, weights, memory.growth()))
        return receive(sys.stdin.buffer)

    watch = Stopwatch(job.limit, job.spacing, submit)
    with suppress(Stop):
        weights = solve(job.problem, watch, **job.settings)
        watch.stop()
        if weights is not None:
            submit(watch.seconds, weights)
    return Finished(watch.seconds, memory.growth(), watch.history)


if __name__ == "__main__":
    serve(sys.argv[1])
