"""What only parallel models have, to and from its records in a model file."""

from itertools import pairwise

from surefit.estimators.subnetwork_gates import MAX_DEPTH
from surefit.io.fields import Record, array, count, field, floats, number, require
from surefit.networks import ParallelNetwork
from surefit.search.low_rank import LowRank

# Past what a fit has memory for. Without subnetworks the arrays are empty whatever their shapes,
# so the file's size sets no limit.
_MOST_UNITS = 2**20
_MOST_WEIGHTS = 2**29


def parallel_record(network: ParallelNetwork) -> Record:
    return {
        "kind": "parallel",
        "layers": [floats(layer) for layer in network.layers],
        "hidden_bias": floats(network.hidden_bias),
        "output_bias": floats(network.output_bias),
        "gates": None if network.gates is None else floats(network.gates),
    }


def read_parallel(record: Record, n_outputs: int) -> ParallelNetwork:
    named = {f"layer {k}": layer for k, layer in enumerate(field(record, "layers", list), 1)}
    require(2 <= len(named) - 1 <= MAX_DEPTH, "the network has too few or too many layers")
    first_name, *middle_names, last_name = named
    per_output = () if record["gates"] is None else (n_outputs,)
    layers = [array(named, first_name, (None, None, None, *per_output))]
    n_subnetworks, n_features, *sizes = layers[0].shape[:3]
    for name in middle_names:
        layers.append(array(named, name, (n_subnetworks, sizes[-1], None)))
        sizes.append(layers[-1].shape[2])
    layers.append(array(named, last_name, (n_subnetworks, sizes[-1], n_outputs)))
    _require_tree(sizes)

    gates = None
    if record["gates"] is not None:
        gates = array(record, "gates", (n_subnetworks, None, sizes[0]))
        require(gates.shape[1] - n_features in (0, 1), "the gates do not fit the features")
    hidden_bias = array(record, "hidden_bias", (n_subnetworks, sizes[0], *per_output))
    output_bias = array(record, "output_bias", (n_outputs,))
    return ParallelNetwork(tuple(layers), hidden_bias, output_bias, gates)


def low_rank_record(low_rank: LowRank | None) -> Record | None:
    if low_rank is None:
        return None
    delta = None if low_rank.delta is None else float(low_rank.delta)
    return {"rank": int(low_rank.rank), "residual": float(low_rank.residual), "delta": delta}


def read_low_rank(record: Record | None, n_features: int) -> LowRank | None:
    if record is None:
        return None
    rank, residual = count(record, "rank"), number(record, "residual")
    delta = None if record["delta"] is None else number(record, "delta")
    require(0 < rank <= n_features, "the rank does not fit the features")
    require(min(residual, delta or 0) >= 0, "the rank's guarantee is negative")
    return LowRank(rank, residual, delta)


def _require_tree(sizes: list[int]) -> None:
    """`sizes` are those of a subnetwork's hidden layers."""
    n_weights = sum(size * above for size, above in pairwise(sizes))
    in_range = min(sizes) > 0 and max(sizes) <= _MOST_UNITS and n_weights <= _MOST_WEIGHTS
    require(in_range, "the widths are out of range")
    is_tree = all(size % above == 0 for size, above in pairwise(sizes[:-1]))
    require(is_tree, "the layers' shapes are not those of a tree")
