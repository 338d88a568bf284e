"""What passes between the harness and a contender's process."""

import pickle
from typing import IO, Any, NamedTuple

from benchmarks.problem import Problem, Weights


class Job(NamedTuple):
    problem: Problem
    settings: dict[str, Any]
    limit: float
    spacing: float


class Iterate(NamedTuple):
    """The harness answers True to stop the run."""

    seconds: float
    weights: Weights
    peak_bytes: int | None


class Finished(NamedTuple):
    seconds: float
    peak_bytes: int | None
    history: list[tuple[float, float]]


def send(pipe: IO[bytes], message: object) -> None:
    # NumPy 1 cannot read the arrays that NumPy 2 pickles with protocol 5.
    pickle.dump(message, pipe, protocol=4)
    pipe.flush()


def receive(pipe: IO[bytes]) -> Any:
    return pickle.load(pipe)
