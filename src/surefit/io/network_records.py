"""Networks, to and from their records in a model file."""

from surefit.io.fields import Record, array, field, floats, require
from surefit.io.parallel_records import parallel_record, read_parallel
from surefit.networks import GatedNetwork, Network, ParallelNetwork, ReLUNetwork


def network_record(network: Network) -> Record:
    if isinstance(network, ParallelNetwork):
        return parallel_record(network)
    if isinstance(network, GatedNetwork):
        return {
            "kind": "gated",
            "gates": floats(network.gates),
            "weights": floats(network.weights),
            "output_bias": floats(network.output_bias),
            "bias": bool(network.bias),
        }
    return {
        "kind": "relu",
        "hidden_weights": floats(network.hidden_weights),
        "hidden_bias": floats(network.hidden_bias),
        "output_weights": floats(network.output_weights),
        "output_bias": floats(network.output_bias),
    }


def read_network(record: Record, kind: str) -> Network:
    require(record["kind"] == kind, "the network is not of its estimator's kind")
    output_bias = array(record, "output_bias", (None,))
    c = len(output_bias)
    require(c > 0, "the network has no output")
    if kind == "parallel":
        return read_parallel(record, c)
    if kind == "gated":
        gates = array(record, "gates", (None, None))
        d, m = gates.shape
        weights = array(record, "weights", (m, d, c))
        return GatedNetwork(gates, weights, output_bias, field(record, "bias", bool))
    hidden_weights = array(record, "hidden_weights", (None, None))
    m = hidden_weights.shape[1]
    return ReLUNetwork(
        hidden_weights,
        array(record, "hidden_bias", (m,)),
        array(record, "output_weights", (m, c)),
        output_bias,
    )
