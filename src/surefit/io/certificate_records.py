"""Certificates, to and from their records in a model file."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csc_array

from surefit.certificates import Certificate, Scope, Status
from surefit.io.fields import Record, array, bits, floats, number, require
from surefit.networks import Network, ParallelNetwork
from surefit.networks.tree import Tree
from surefit.rows.dask_arrays import fetch


def certificate_record(certificate: Certificate, *, proof: bool) -> Record:
    has_proof = proof and certificate.dual is not None
    record = {
        "objective": float(certificate.objective),
        "lower_bound": float(certificate.lower_bound),
        "gap": float(certificate.gap),
        "scope": str(certificate.scope),
        "status": str(certificate.status),
        "dual": floats(fetch(certificate.dual)) if has_proof else None,
        "patterns": _patterns_record(certificate) if has_proof else None,
    }
    if certificate.widths is None:
        return record
    basis = floats(certificate.basis) if has_proof and certificate.basis is not None else None
    return record | {"widths": [int(width) for width in certificate.widths], "basis": basis}


def read_certificate(record: Record, network: Network) -> Certificate:
    dual, patterns, widths, basis = None, {}, None, None
    if isinstance(network, ParallelNetwork):
        widths, basis = network.widths, _read_basis(record, network.n_features)
        require(record["widths"] == list(widths), "the certificate's widths are not the network's")
    if record["dual"] is not None:
        dual = array(record, "dual", (None, len(network.output_bias)))
        if record["patterns"] is not None:
            patterns = _read_patterns(record["patterns"], widths, *dual.shape)
    return Certificate(
        objective=number(record, "objective"),
        lower_bound=number(record, "lower_bound"),
        gap=number(record, "gap"),
        scope=Scope(record["scope"]),
        status=Status(record["status"]),
        dual=dual,
        widths=widths,
        basis=basis,
        **patterns,
    )


def _read_basis(record: Record, n_features: int) -> NDArray | None:
    if record["basis"] is None:
        return None
    basis = array(record, "basis", (None, None))
    d, rank = basis.shape
    require(d - n_features in (0, 1) and 0 < rank <= d, "the basis does not fit the features")
    return basis


def _patterns_record(certificate: Certificate) -> Record | None:
    if certificate.masks is None:
        return None
    multipliers = csc_array(certificate.multipliers)
    record = {
        "masks": np.packbits(certificate.masks),
        "directions": floats(certificate.directions),
        "multiplier_values": floats(multipliers.data),
        "multiplier_rows": multipliers.indices.astype(np.int64),
        "multiplier_starts": multipliers.indptr.astype(np.int64),
    }
    return record if certificate.signs is None else record | {"signs": floats(certificate.signs)}


def _read_patterns(
    record: Record, widths: tuple[int, ...] | None, n_rows: int, n_outputs: int
) -> dict[str, Any]:
    directions = array(record, "directions", (None, n_outputs))
    count, nodes = len(directions), Tree(widths).n_nodes if widths else 1
    values = array(record, "multiplier_values", (None,))
    rows = array(record, "multiplier_rows", values.shape, np.int64)
    starts = array(record, "multiplier_starts", (count + 1,), np.int64)
    # SciPy's compiled code trusts these indices.
    require(((rows >= 0) & (rows < n_rows * nodes)).all(), "a multiplier lies outside the rows")
    in_order = starts[0] == 0 and starts[-1] == len(values) and (starts[1:] >= starts[:-1]).all()
    require(in_order, "the multipliers are out of order")
    return {
        "masks": bits(record, "masks", (n_rows, count, nodes) if widths else (n_rows, count)),
        "directions": directions,
        "multipliers": csc_array((values, rows, starts), shape=(n_rows * nodes, count)),
        "signs": array(record, "signs", (count, nodes)) if widths else None,
    }
