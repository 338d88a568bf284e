"""python -m benchmarks.scale MEASUREMENT ... [--rows N] [--folder DIR]"""

import argparse
from pathlib import Path

from benchmarks.scale import additive, back_ends, million, one_machine, products, streaming

MEASUREMENTS = {
    "growth": one_machine.growth,
    "cores": one_machine.cores,
    "disk": one_machine.disk,
    "stream": streaming.stream,
    "wide": one_machine.wide,
    "memory": million.memory,
    "peers": million.peers,
    "products": products.products,
    "agreement": back_ends.agreement,
    "traffic": back_ends.traffic,
    "workers": back_ends.workers,
    "killed": back_ends.killed,
    "additive": additive.against_catboost,
    "default": additive.default_fit,
    "folder": additive.parquet_folder,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="+", choices=MEASUREMENTS)
    parser.add_argument("--rows", type=int, default=1_000_000, help="the others are in proportion")
    parser.add_argument("--folder", type=Path, default=Path("build/scale"), help="for large files")
    arguments = parser.parse_args()
    for name in arguments.names:
        print(f"## {name}", flush=True)
        given = (arguments.folder,) if name in ("disk", "stream", "folder") else ()
        for line in MEASUREMENTS[name](arguments.rows, *given):
            print(line, flush=True)
