"""`surefit predict` on files of two lengths."""

import time
from collections.abc import Iterator
from pathlib import Path

import pandas as pd
import pyarrow as pa
from pyarrow import csv, parquet

import surefit
from benchmarks.memory import PeakMemory
from benchmarks.scale.setting import gated, in_fresh_process, table
from surefit.cli import main


def stream(n_rows: int, folder: Path) -> Iterator[str]:
    folder.mkdir(parents=True, exist_ok=True)
    X, y = table(n_rows)
    frame = pd.DataFrame(X.round(5)).add_prefix("x")
    model, file, output = (folder / name for name in ("model.surefit", "rows", "out.csv"))
    surefit.save(gated().fit(frame[:5000], y[:5000]), model)
    for kind, write in (("CSV", csv.write_csv), ("Parquet", parquet.write_table)):
        for n in (n_rows // 4, n_rows):
            write(pa.Table.from_pandas(frame[:n]), file)
            arguments = ["predict", str(model), str(file), "-o", str(output)]
            yield f"{kind}, {file.stat().st_size / 1e6:.0f} MB: {in_fresh_process(_run, arguments)}"
    for path in (model, file, output):
        path.unlink()


def _run(arguments: list[str]) -> str:
    memory, start = PeakMemory(), time.perf_counter()
    main(arguments, standalone_mode=False)
    return f"{time.perf_counter() - start:.1f} s, {memory.growth() / 1e6:.0f} MB of memory"
