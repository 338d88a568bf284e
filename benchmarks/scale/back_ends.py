"""Tensors and Dask arrays against NumPy's, and what a cluster costs and gains."""

import os
import pickle
import signal
import threading
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from statistics import median
from typing import Any
from unittest.mock import patch

import dask.array as da
import torch
from distributed import Client, LocalCluster, wait

import surefit
from benchmarks.scale.one_machine import equal_work
from benchmarks.scale.setting import TURNS, gated, grown, outcome, table, timed_fit, warm_up

_CHUNK_ROWS = 50_000


@contextmanager
def _cluster(n_workers: int) -> Iterator[Client]:
    options = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": 50}
    with (
        LocalCluster(
            n_workers=n_workers, threads_per_worker=1, memory_limit="6GB", **options
        ) as own,
        Client(own) as client,
    ):
        client.run(warm_up)
        timed_fit(gated(gates=8), *_sharded(client, 3000))
        yield client


def _sharded(client: Client, n_rows: int) -> list[Any]:
    arrays = client.persist([da.from_array(each, chunks=_CHUNK_ROWS) for each in table(n_rows)])
    wait(arrays)
    return arrays


def agreement(n_rows: int) -> Iterator[str]:
    rows = table(n_rows // 100)
    warm_up()
    devices = ["cpu", *["cuda"] * torch.cuda.is_available()]
    tensors = {f"torch, {at}": [torch.tensor(each, device=at) for each in rows] for at in devices}
    with _cluster(2) as client:
        containers = {"NumPy": rows, **tensors, "Dask": _sharded(client, n_rows // 100)}
        for kind, alpha in ((gated, 1e-3), (grown, 1e-2)):
            objectives = []
            for name, data in containers.items():
                seconds = timed_fit(model := kind(alpha=alpha), *data)
                objectives.append(model.certificate_.objective)
                yield (
                    f"{kind.__name__}, {name}: {objectives[-1] / objectives[0] - 1:+.1e} from "
                    f"NumPy, {seconds:.1f} s; {outcome(model)}; "
                    f"{surefit.verify(model, *data).verdict}"
                )


def traffic(n_rows: int) -> Iterator[str]:
    """Counts what the client sends and receives in its calls. The workers exchange nothing then."""
    run, sizes = Client.run, []

    def counted(self: Client, function: Any, *arguments: Any, **options: Any) -> Any:
        replies = run(self, function, *arguments, **options)
        sizes.append(len(replies) * len(pickle.dumps(arguments)) + len(pickle.dumps(replies)))
        return replies

    with _cluster(2) as client, patch.object(Client, "run", counted):
        for kind in ("gated", "grown"):
            for n in (n_rows // 40, n_rows // 4):
                model, data, sizes[:] = equal_work(kind), _sharded(client, n), []
                timed_fit(model, *data)
                yield (
                    f"{kind}, {n:,} rows: {sum(sizes) / model.n_iter_ / 1e6:.2f} MB a step; "
                    f"{sum(sizes) / 1e6:.1f} MB and {len(sizes)} calls in all; {outcome(model)}"
                )
        given = gated()._training_set(*_sharded(client, 3000), None, reset=True).as_given()
        start = time.perf_counter()
        for _ in range(100):
            given.rows.each(lambda block: None)
        yield f"an empty call: {10 * (time.perf_counter() - start):.1f} ms"


def workers(n_rows: int) -> Iterator[str]:
    seconds = defaultdict(list)
    for count in (1, 2) * TURNS:
        with _cluster(count) as client:
            data = _sharded(client, n_rows)
            for kind in ("gated", "grown"):
                seconds[kind, count].append(own := timed_fit(model := equal_work(kind), *data))
                yield f"{kind}, {count} workers: {own:.2f} s; {outcome(model)}"
    for kind in ("gated", "grown"):
        one, two = (median(seconds[kind, count]) for count in (1, 2))
        yield f"{kind}: {one:.2f} s on one worker, {two:.2f} s on two, {one / two:.2f} times"


def killed(n_rows: int) -> Iterator[str]:
    with _cluster(2) as client:
        data = _sharded(client, n_rows)
        undisturbed = timed_fit(model := gated(), *data)
        yield f"undisturbed: {undisturbed:.1f} s; {outcome(model)}"
        victim = min(client.run(os.getpid).values())
        timer = threading.Timer(undisturbed / 2, os.kill, (victim, signal.SIGKILL))
        timer.start()
        seconds = timed_fit(model, *data)
        assert timer.finished.is_set(), "The fit ended before the worker did."
        verdict = surefit.verify(model, *data).verdict
        yield f"killed half way: {seconds:.1f} s; {outcome(model)}; {verdict}"
