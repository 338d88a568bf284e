import numpy as np
import onnx.parser
import onnxruntime
import pytest
from onnx import numpy_helper

from surefit import audit

QUICK = {"alpha": 0.05, "certify": "neurons", "random_state": 0}
HIDDEN = "p = MatMul(x, U) q = Add(b, p) h = Relu(q)"
LOGITS = f"{HIDDEN} r = MatMul(h, A) f = Add(r, c)"
BOTH_CLASSES = f"{LOGITS} s = Sigmoid(f) t = Sub(one, s)"
LABELS = """
    i = ArgMax<axis=1>(out) j = ai.onnx.ml.ArrayFeatureExtractor(classes, i)
    label = Reshape(j, flat)
"""


def graph(nodes, outputs=1, ends="float[n, k] out", classes=(0, 1)):
    header = '<ir_version: 9, opset_import: ["": 17, "ai.onnx.ml": 1]>'
    model = onnx.parser.parse_model(f"{header} net (float[n, 2] x) => ({ends}) {{ {nodes} }}")
    rng = np.random.default_rng(0)
    shapes = {"U": (2, 5), "b": (1, 5), "A": (5, outputs), "c": (outputs,)}
    stored = {name: rng.normal(size=shape).astype(np.float32) for name, shape in shapes.items()}
    others = {"one": np.ones((), np.float32), "flat": np.array([-1]), "classes": np.array(classes)}
    used = {name for node in model.graph.node for name in node.input}
    model.graph.initializer.extend(
        numpy_helper.from_array(value, name)
        for name, value in (stored | others).items()
        if name in used
    )
    hidden = np.vstack([stored["U"], stored["b"]])
    return model, 0.05 * np.linalg.norm(hidden, axis=0) @ np.linalg.norm(stored["A"], axis=1)


def run(model, X):
    session = onnxruntime.InferenceSession(model.SerializeToString())
    return session.run(["out"], {"x": X.astype(np.float32)})[0]


@pytest.mark.parametrize(
    ("nodes", "scale"),
    [
        (f"{LOGITS} g = Cast<to=1>(f) out = Identity(g)", 1),
        (f"{HIDDEN} out = MatMul(h, A)", 1),
        (f"{HIDDEN} T = Transpose(A) out = Gemm<alpha=3.0, beta=0.5, transB=1>(h, T, c)", 3),
    ],
)
def test_a_regressor_agrees_with_onnxruntime(X, y, nodes, scale):
    model, penalty = graph(nodes)
    result = audit(model, X, y, **QUICK)
    loss = np.mean((run(model, X)[:, 0] - y) ** 2) / 2
    assert result.objective == pytest.approx(loss + scale * penalty, rel=1e-5)
    assert result.model.fit_intercept == ("c)" in nodes)


@pytest.mark.parametrize(
    ("nodes", "classes"),
    [
        (f"{BOTH_CLASSES} out = Concat<axis=1>(t, s)", ["no", "yes"]),
        (f"{BOTH_CLASSES} out = Concat<axis=1>(t, s)", [5, 2]),
        (f"{LOGITS} out = Softmax(f)", [5, 9, 2]),
    ],
)
def test_a_classifier_keeps_its_own_order_of_classes(X, nodes, classes):
    ends = f"{'int64' if 5 in classes else 'string'}[n] label, float[n, k] out"
    model, penalty = graph(nodes + LABELS, 3 if len(classes) == 3 else 1, ends, classes)
    codes = np.arange(40) % len(classes)
    loss = -np.log(run(model, X)[range(40), codes]).mean()
    result = audit(model, X, np.array(classes)[codes], **QUICK)
    assert result.objective == pytest.approx(loss + penalty, rel=1e-5)


def test_a_deep_leaky_graph_with_batch_norm_agrees_with_onnxruntime(X, y):
    nodes = """
        p = MatMul(x, U) v = Reshape(b, flat) w = Mul(v, v) q = BatchNormalization(p, v, w, v, w)
        h = LeakyRelu<alpha=0.2>(q) T = Transpose(U) r = MatMul(h, T) g = Relu(r)
        s = MatMul(g, U) t = LeakyRelu(s) out = MatMul(t, A)
    """
    model, _ = graph(nodes)
    result = audit(model, X, y, held_out=(X, y), **QUICK)
    assert result.held_out.audited == pytest.approx(
        np.mean((run(model, X)[:, 0] - y) ** 2) / 2, 1e-5
    )
    assert "slope 0.01" in str(result) and result.features(X).shape == (40, 2)


def test_labels_in_a_map_of_probabilities(X):
    nodes = f'{LOGITS} s = Softmax(f) out = ai.onnx.ml.ZipMap<classlabels_strings=["1","3","2"]>(s)'
    mapped, bare = graph(nodes, 3)[0], graph(f"{LOGITS} out = Softmax(f)", 3)[0]
    codes = np.arange(40) % 3
    expected = audit(bare, X, codes, **QUICK).objective
    assert audit(mapped, X, np.array([1, 3, 2])[codes], **QUICK).objective == pytest.approx(
        expected
    )


@pytest.mark.parametrize(
    ("nodes", "message"),
    [
        ("p = MatMul(x, U) h = Tanh(p) out = MatMul(h, A)", "'Tanh' after its layer 1"),
        ("s = ai.onnx.ml.Scaler(x) out = MatMul(s, U)", "'Scaler' before its first layer"),
        (f"{LOGITS} out = Relu(f)", "ReLU at its end"),
        (f"{HIDDEN} g = Add(h, q) out = MatMul(g, A)", "skip connection"),
        (f"{HIDDEN} out = Gemm<transA=1>(h, A)", "rows as columns"),
        (f"{HIDDEN} out = MatMul(h, absent)", "cannot be run"),
        (f"{LOGITS} out = Cast<to=7>(f)", "something more"),
        (f"{BOTH_CLASSES} out = Concat<axis=1>(s, t)", "something more"),
        (f"{BOTH_CLASSES} out = Identity(t)", "something more"),
    ],
)
def test_other_graphs_are_refused_by_name(X, y, nodes, message):
    with pytest.raises(ValueError, match=message):
        audit(graph(nodes)[0], X, y, **QUICK)
