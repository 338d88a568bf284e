"""The additive and the tabular regressor at their defaults, on long tables."""

import json
import os
import shutil
import subprocess
import time
from collections.abc import Iterator
from contextlib import redirect_stdout
from io import StringIO
from pathlib import Path

import surefit
from benchmarks.environments import ROOT, interpreter
from benchmarks.long_table import N_COLUMNS, TABLES, Measured, measured_fit, raw_table
from benchmarks.memory import OwnMemory
from benchmarks.scale.setting import in_fresh_process
from surefit.cli import main

_FOLDER_FACTOR, _FILE_ROWS = 5, 250_000


def against_catboost(n_rows: int) -> Iterator[str]:
    seconds = {}
    for threads in (1, 2):
        ours, outcome = in_fresh_process(_ours, n_rows, threads, threads=threads)
        yield f"surefit, {threads} thread(s): {ours.describe(n_rows)}; {outcome}"
        theirs, seconds[threads] = _catboost(n_rows, threads), ours.seconds
        yield f"CatBoost, {threads} thread(s): {theirs.describe(n_rows)}"
    yield f"Two threads are {seconds[1] / seconds[2]:.2f} times as quick as one"


def _ours(n_rows: int, threads: int) -> tuple[Measured, str]:
    surefit.AdditiveRegressor().fit(*raw_table(2500))  # Loads the compiled kernels.
    model = surefit.AdditiveRegressor(n_jobs=threads)
    measured, certificate = measured_fit(model, n_rows), model.certificate_
    return measured, (
        f"{len(model.network_.terms(2))} pairs, "
        f"held-out RMSE {model.validation_scores_['rmse']:.4f}, "
        f"gap {certificate.gap:.1e}, {certificate.status}"
    )


def default_fit(n_rows: int) -> Iterator[str]:
    """On a fifth of the rows, with 20 columns and one thread."""
    for table in ("friedman", "ridge", "rotated", "mixed"):
        ours, scopes = in_fresh_process(_default, n_rows // 5, table, threads=1)
        theirs = _catboost(n_rows // 5, 1, table)
        yield (
            f"{table}: {ours.cpu_seconds:.1f} CPU seconds, CatBoost {theirs.cpu_seconds:.1f}; "
            f"test RMSE {ours.error:.4f} against {theirs.error:.4f}; scopes {scopes}"
        )


def _default(n_rows: int, table: str) -> tuple[Measured, str]:
    model = surefit.TabularRegressor(n_jobs=1, random_state=0)
    model.fit(*TABLES["ridge"](2500))  # Loads the compiled kernels.
    measured = measured_fit(model, n_rows, table)
    return measured, ", ".join(own.scope for own in model.certificates_)


def _catboost(n_rows: int, threads: int, table: str = "raw") -> Measured:
    command = [interpreter("tabular"), "-m", "benchmarks.contenders.catboost_long"]
    output = subprocess.check_output(
        [*command, table, str(n_rows), str(threads)], cwd=ROOT, text=True
    )
    return Measured(*map(float, output.split()))


def parquet_folder(n_rows: int, folder: Path) -> Iterator[str]:
    """`surefit fit` and `verify`, with the memory that no file backs."""
    n_files, rows, model = -(-_FOLDER_FACTOR * n_rows // _FILE_ROWS), folder / "long", folder / "m"
    size = 8 * N_COLUMNS * n_files * _FILE_ROWS
    rows.mkdir(parents=True)
    try:
        for seed in range(n_files):
            X, y = raw_table(_FILE_ROWS, seed)
            X.assign(y=y).to_parquet(rows / f"part.{seed}.parquet")
        yield f"{n_files * _FILE_ROWS:,} rows, {size / 1e6:.0f} MB"
        for arguments in ["fit", rows, "--model", "additive", "-o", model], ["verify", model, rows]:
            yield in_fresh_process(_command, list(map(os.fspath, arguments)))
    finally:
        shutil.rmtree(rows)
        model.unlink(missing_ok=True)


def _command(arguments: list[str]) -> str:
    start = time.perf_counter()
    with OwnMemory() as memory, redirect_stdout(StringIO()) as output:
        main([*arguments, "--json"], standalone_mode=False)
    figures = json.loads(output.getvalue())
    return (
        f"{arguments[0]}: {time.perf_counter() - start:.1f} s, {memory.peak / 1e6:.0f} MB of its "
        f"own; {figures.get('verdict') or figures['status']}"
    )
