import pickle

import numpy as np
import pytest
from safetensors.numpy import save_file

import surefit
from surefit import audit
from surefit.io.foreign.sources import read_network
from surefit.networks.relu import ReLUNetwork

NAMES = ("hidden_weights", "hidden_bias", "output_weights", "output_bias")


def state_dict(arrays, first="fc1", second="fc2"):
    U, b, A, c = arrays
    parts = {f"{second}.weight": A.T, f"{second}.bias": c, f"{first}.weight": U.T}
    return {name: array.copy() for name, array in (parts | {f"{first}.bias": b}).items()}


def test_every_spelling_gives_the_same_network(arrays, X, tmp_path):
    U, b, A, c = arrays
    named = dict(zip(NAMES, arrays, strict=True))
    np.savez(tmp_path / "named.npz", **named)
    save_file(state_dict(arrays, "hidden", "head"), tmp_path / "no_suffix")
    loose = [U.tolist(), b[None], A[:, 0], float(c[0])]
    for source in named, loose, ReLUNetwork(*arrays), state_dict(arrays), *tmp_path.iterdir():
        found = vars(read_network(source, X).network).values()
        assert all(map(np.array_equal, found, arrays))


def test_layers_whose_shapes_fit_either_way_need_numbers_in_their_names(arrays, X):
    square = (*arrays[:2], np.ones((5, 2)), np.ones(2))
    found = read_network(state_dict(square, "net.2", "net.10"), X)
    assert np.array_equal(found.network.hidden_weights, arrays[0])
    assert "ReLU and nothing else was assumed" in found.notes[0]
    with pytest.raises(ValueError, match="which feeds the other"):
        read_network(state_dict(square, "encoder", "decoder"), X)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda U, b, A, c: (U.T, b, A.T, c), "Both weight matrices look transposed"),
        (lambda U, b, A, c: (U.T, b, A, c), "hidden_weights looks transposed"),
        (lambda U, b, A, c: (U, None, A.T, None), "output_weights looks transposed"),
        (lambda U, b, A, c: (U.T, None, A[:2], c), "Or hidden_weights is transposed"),
        (lambda U, b, A, c: (U, b[:3], A, c), r"hidden_bias \(3,\)"),
        (lambda U, b, A, c: (U[:1], b, A, c), "takes 1 feature, but the data have 2"),
        (lambda U, b, A, c: (U, b, A), "has 3 parts"),
        (lambda U, b, A, c: (U * np.nan, b, A, c), "diverged"),
        (lambda U, b, A, c: (U * 1j, b, A, c), "real numbers"),
        (lambda U, b, A, c: (None, b, A, c), "real numbers"),
        (lambda U, b, A, c: {"hidden_weights": U, "output_weights": A, "b": b}, "'b'"),
        (lambda *all: state_dict(all) | {"fc3.weight": all[0]}, "which feeds the other"),
        (lambda *all: state_dict(all) | {"bn.running_mean": all[1]}, "BatchNorm"),
        (lambda U, b, A, c: U, "ndarray cannot be audited"),
    ],
)
def test_arrays_that_are_no_network(arrays, X, y, change, message):
    with pytest.raises(ValueError, match=message):
        audit(change(*arrays), X, y, alpha=0.1)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda X, y: {"alpha": 0}, "without a penalty"),
        (lambda X, y: {"loss": "mse"}, "Choose from"),
        (lambda X, y: {"X": X[:, :, None]}, "reshape"),
        (lambda X, y: {"X": X * np.nan}, "NaN at row 0"),
        (lambda X, y: {"y": X}, "1 output and the target has 2"),
        (lambda X, y: {"y": y[1:]}, "inconsistent numbers"),
        (lambda X, y: {"y": X > 0, "loss": "log_loss"}, "argmax"),
        (lambda X, y: {"y": np.arange(40) % 3, "loss": "log_loss"}, "has 2 classes"),
    ],
)
def test_arguments_that_do_not_suit_the_network(arrays, X, y, change, message):
    with pytest.raises(ValueError, match=message):
        audit(arrays, **{"X": X, "y": y, "alpha": 0.1} | change(X, y))


def test_files_that_are_refused(arrays, X, y, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.savez("objects.npz", hidden_weights=arrays[0], hidden_bias=None)
    save_file(state_dict(arrays), "whole")
    surefit.save(surefit.GatedReLURegressor(gates=2).fit(X, y), "gated")
    surefit.save(surefit.ParallelReLURegressor(100.0).fit(X, y), "parallel")
    contents = {
        "model": pickle.dumps(arrays),
        "short.npz": (tmp_path / "objects.npz").read_bytes()[:99],
        "short.safetensors": (tmp_path / "whole").read_bytes()[:-8],
        "short.onnx": b"\x08\x09\x3a\xff",
        "empty.onnx": b"",
        "table.csv": b"x,y\n1,2\n",
    }
    for name, content in contents.items():
        (tmp_path / name).write_bytes(content)
    for name, message in {
        "model": "looks like a pickle",
        "objects.npz": "other than arrays",
        "short.npz": "damaged",
        "short.safetensors": "cannot be read",
        "short.onnx": "cannot be read as ONNX",
        "empty.onnx": "0 inputs",
        "table.csv": "holds no network",
        "parallel": "ParallelReLURegressor cannot be audited.*path penalty",
        "gated": "GatedReLURegressor cannot be audited",
    }.items():
        with pytest.raises(ValueError, match=message):
            audit(name, X, y, alpha=0.1)
