"""Certificates, to and from their records in a model file."""

from typing import Any

import numpy as np
from scipy.sparse import csc_array

from surefit.certificates import Certificate, Scope, Status
from surefit.io.fields import Record, array, bits, floats, number, require


def certificate_record(certificate: Certificate, *, proof: bool) -> Record:
    has_proof = proof and certificate.dual is not None
    return {
        "objective": float(certificate.objective),
        "lower_bound": float(certificate.lower_bound),
        "gap": float(certificate.gap),
        "scope": str(certificate.scope),
        "status": str(certificate.status),
        "dual": floats(certificate.dual) if has_proof else None,
        "patterns": _patterns_record(certificate) if has_proof else None,
    }


def read_certificate(record: Record, n_outputs: int) -> Certificate:
    dual, patterns = None, {}
    if record["dual"] is not None:
        dual = array(record, "dual", (None, n_outputs))
        if record["patterns"] is not None:
            patterns = _read_patterns(record["patterns"], *dual.shape)
    return Certificate(
        objective=number(record, "objective"),
        lower_bound=number(record, "lower_bound"),
        gap=number(record, "gap"),
        scope=Scope(record["scope"]),
        status=Status(record["status"]),
        dual=dual,
        **patterns,
    )


def _patterns_record(certificate: Certificate) -> Record | None:
    if certificate.masks is None:
        return None
    multipliers = csc_array(certificate.multipliers)
    return {
        "masks": np.packbits(certificate.masks),
        "directions": floats(certificate.directions),
        "multiplier_values": floats(multipliers.data),
        "multiplier_rows": multipliers.indices.astype(np.int64),
        "multiplier_starts": multipliers.indptr.astype(np.int64),
    }


def _read_patterns(record: Record, n_rows: int, n_outputs: int) -> dict[str, Any]:
    directions = array(record, "directions", (None, n_outputs))
    shape = (n_rows, len(directions))
    values = array(record, "multiplier_values", (None,))
    rows = array(record, "multiplier_rows", values.shape, np.int64)
    starts = array(record, "multiplier_starts", (len(directions) + 1,), np.int64)
    # SciPy's compiled code trusts these indices.
    require(((rows >= 0) & (rows < n_rows)).all(), "a multiplier lies outside the rows")
    in_order = starts[0] == 0 and starts[-1] == len(values) and (starts[1:] >= starts[:-1]).all()
    require(in_order, "the multipliers are out of order")
    return {
        "masks": bits(record, "masks", shape),
        "directions": directions,
        "multipliers": csc_array((values, rows, starts), shape=shape),
    }
