"""Certificates, to and from their records in a model file.

The axes are c outputs, G gates of the witness, P patterns, and in formats 1 and 2, n training rows.
"""

from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csc_array

from surefit.certificates.dual_point import Witness
from surefit.certificates.record import Certificate, Status
from surefit.certificates.scopes import GateProof, Scope, TermProof, proof_of
from surefit.core.fields import (
    FLAG,
    NUMBER,
    Field,
    Fields,
    Record,
    Sizes,
    array,
    field,
    floats,
    member_of,
    nested,
    number,
    optional,
    read_fields,
    require,
    tensor,
    tensor_of_either,
    write_fields,
)
from surefit.networks.additive import AdditiveNetwork
from surefit.networks.atoms import Gates
from surefit.networks.interface import Network
from surefit.networks.tree import Tree

_FIGURES = {
    "objective": NUMBER,
    "lower_bound": NUMBER,
    "gap": NUMBER,
    "scope": member_of(Scope),
    "status": member_of(Status),
}
_SETTINGS = {"bias": FLAG, "fit_intercept": FLAG}
_BASIS = optional(tensor(None, None))
_SMOOTHING = Field(float, lambda record, key, _: number(record, key) if key in record else 0.0)
_PROOF_ARRAYS = "masks", "directions", "multipliers", "signs", "basis"


def certificate_record(model: Any, *, proof: bool) -> Record:
    certificate = model.certificate_
    with_proof = proof and certificate.has_proof
    record = write_fields(_FIGURES | _SETTINGS, certificate) | {
        # A model from format 1 or 2 gets its digest when it is first saved again.
        "digest": certificate.digest or model._digest(),
        "proof": write_fields(_proof_fields(model.network_), certificate) if with_proof else None,
    }
    if certificate.widths is None:
        return record
    return record | {"widths": [int(width) for width in certificate.widths]}


def read_certificate(record: Record, model: Any) -> Certificate:
    if widths := model.network_.widths:
        require(record["widths"] == list(widths), "the certificate's widths are not the network's")
    read = _read_formats_1_and_2 if "dual" in record else _read_format_3
    found = read_fields(_FIGURES, record) | read(record, model)
    if (basis := found.get("basis")) is not None:
        d, rank = basis.shape
        fits = d - model.network_.n_features in (0, 1) and 0 < rank <= d
        require(fits, "the basis does not fit the features")
    proof = proof_of(found["scope"], {name: found.pop(name, None) for name in _PROOF_ARRAYS})
    is_additive = isinstance(model.network_, AdditiveNetwork)
    require(is_additive == isinstance(proof, TermProof), "the scope does not fit the network")
    proof = TermProof.of(model.network_) if is_additive else proof
    proof = GateProof.of(model.network_) if isinstance(proof, GateProof) else proof
    standardized = bool(getattr(model, "standardize", False))
    return Certificate(widths=widths, proof=proof, standardized=standardized, **found)


def _proof_fields(network: Network) -> Fields:
    if isinstance(network, AdditiveNetwork):  # It is its own witness.
        blank = partial(Witness, None, np.zeros((0, 0)), np.zeros(0))
        return {"witness": nested(blank, shrink=NUMBER, smoothing=_SMOOTHING)}
    witness = nested(
        Witness,
        gates=optional(_gates_field(network)),
        weights=tensor_of_either(("G", "c"), ("G", None, "c")),
        intercept=tensor("c"),
        shrink=NUMBER,
        owners=optional(tensor("P", dtype=np.int64)),
        smoothing=_SMOOTHING,
    )
    return {"witness": optional(witness), "directions": optional(tensor("P", "c")), "basis": _BASIS}


def _gates_field(network: Network) -> Field:
    """A gate that is one of the network's neurons is stored as its index, and any other as -1."""

    def neurons(size: int) -> NDArray:
        """A row for each, which ends in its bias if `size` has room for that."""
        if network.widths or size > network.n_features + 1:
            return np.zeros((0, size))
        kinks = network.kinks()
        return np.column_stack([kinks.normals, kinks.offsets])[:, :size]

    def write(gates: Gates) -> Record:
        places = {row.tobytes(): at for at, row in enumerate(neurons(gates.hidden.shape[1]))}
        found = np.array([places.get(gate.tobytes(), -1) for gate in gates.hidden], dtype=np.int64)
        others = floats(gates.hidden[found < 0])
        return {"neurons": found, "others": others, "signs": floats(gates.signs)}

    def read(record: Record, key: str, sizes: Sizes) -> Gates:
        found = tensor("G", dtype=np.int64).read(record[key], "neurons", sizes)
        others = array(record[key], "others", (int(np.count_nonzero(found < 0)), None))
        own = neurons(others.shape[1])
        require((found < len(own)).all(), "a gate is a neuron that the network lacks")
        places = np.where(found < 0, len(own) - 1 + np.cumsum(found < 0), found)
        signs = array(record[key], "signs", (len(found), None))
        return Gates(np.vstack([own, others])[places], signs)

    return Field(write, read)


def _read_format_3(record: Record, model: Any) -> dict[str, Any]:
    found = read_fields(_SETTINGS, record) | {"digest": field(record, "digest", str)}
    if record["proof"] is None:
        return found
    network = model.network_
    found |= read_fields(_proof_fields(network), record["proof"], {"c": len(network.output_bias)})
    if (witness := found["witness"]) is not None and witness.owners is not None:
        in_range = (witness.owners >= 0) & (witness.owners < len(witness.weights))
        require(witness.gates and in_range.all(), "a pattern has no gate")
        found["signs"] = witness.pattern_gates.signs if network.widths else None
    return found | {"searchable": witness is None}


def _read_formats_1_and_2(record: Record, model: Any) -> dict[str, Any]:
    """Their proofs have an entry for each row, and only the arguments tell the family."""
    found: dict[str, Any] = {"bias": bool(model.bias), "fit_intercept": bool(model.fit_intercept)}
    if record["dual"] is None:
        return found
    widths = model.network_.widths
    dual = array(record, "dual", (None, len(model.network_.output_bias)))
    if record["patterns"] is not None:
        found |= _read_patterns(record["patterns"], widths, *dual.shape)
    basis = _BASIS.read(record, "basis", {}) if widths else None
    return found | {"dual": dual, "searchable": True, "basis": basis}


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
    size = n_rows * count * nodes
    masks = np.unpackbits(array(record, "masks", ((size + 7) // 8,), np.uint8), count=size)
    return {
        "masks": masks.view(bool).reshape((n_rows, count, nodes) if widths else (n_rows, count)),
        "directions": directions,
        "multipliers": csc_array((values, rows, starts), shape=(n_rows * nodes, count)),
        "signs": array(record, "signs", (count, nodes)) if widths else None,
    }
