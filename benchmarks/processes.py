"""The harness's side of the contenders' processes: hand out a job, and score what comes back."""

import os
import signal
import subprocess
from math import inf
from typing import Any

from benchmarks.contenders import ADAPTERS
from benchmarks.environments import ROOT, interpreter
from benchmarks.messages import Finished, Iterate, Job, receive, send
from benchmarks.problem import Problem
from benchmarks.runs import Run
from benchmarks.scoring import is_feasible, objective

_THREAD_POOLS = ("OMP", "OPENBLAS", "MKL", "NUMBA", "RAYON")
_WARM_UP_SECONDS = 0.3
_ALARMS = (signal.SIGALRM, signal.SIGVTALRM)  # how a solver deaf to its limit is ended


class Contenders:
    """Starts each contender's process when first needed. Only one of them works at a time."""

    def __init__(self, threads: int) -> None:
        self._variables = os.environ | {f"{p}_NUM_THREADS": str(threads) for p in _THREAD_POOLS}
        self._processes: dict[str, subprocess.Popen[bytes]] = {}

    def close(self) -> None:
        for process in self._processes.values():
            process.kill()
            process.communicate()

    def warm_up(self, name: str, problem: Problem, settings: dict[str, Any]) -> None:
        # The first run may spend its whole limit compiling, and stop before its later code.
        for _ in range(2):
            self.run(name, problem.shrunk(), settings, _WARM_UP_SECONDS, spacing=1.0)

    def run(
        self,
        name: str,
        problem: Problem,
        settings: dict[str, Any],
        limit: float = inf,
        target: float = -inf,
        spacing: float = 0.03,
    ) -> Run:
        """One cold run, stopped at the first scored iterate whose objective meets `target`."""
        process = self._process(name)
        scores, last, peak_bytes = [], None, None
        try:
            send(process.stdin, Job(problem, settings, limit, spacing))
            while isinstance(reply := receive(process.stdout), Iterate):
                last, peak_bytes = reply.weights, reply.peak_bytes
                scores.append((reply.seconds, objective(problem, last)))
                send(process.stdin, scores[-1][1] <= target)
        except (BrokenPipeError, EOFError):
            self._processes.pop(name).communicate()
            if -process.returncode not in _ALARMS:
                raise RuntimeError(f"{name} failed with {settings}; its error is above.") from None
            reply = Finished(limit, peak_bytes, [])
        feasible = last is not None and is_feasible(problem, last)
        return Run(
            settings, limit, reply.seconds, scores, feasible, reply.peak_bytes, reply.history
        )

    def _process(self, name: str) -> subprocess.Popen[bytes]:
        if name not in self._processes:
            module, environment = ADAPTERS[name]
            self._processes[name] = subprocess.Popen(
                [interpreter(environment), "-m", "benchmarks.worker", module],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                cwd=ROOT,
                env=self._variables,
            )
        return self._processes[name]
