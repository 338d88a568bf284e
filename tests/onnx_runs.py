"""Running an exported model as its manual says, without surefit's own readers."""

import numpy as np
import onnx
import onnxruntime
import pandas as pd


def session_of(proto):
    onnx.checker.check_model(proto, full_check=True)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(proto.SerializeToString(), options)


def run(session, X):
    if isinstance(X, np.ndarray):
        return session.run(None, {"X": X})
    feed = {port.name: _cells(X[port.name], port.type)[:, None] for port in session.get_inputs()}
    return session.run(None, feed)


def _cells(column, onnx_type):
    if onnx_type == "tensor(string)":
        spell = "{:g}".format if column.dtype.kind == "f" else str
        return np.array(["" if pd.isna(cell) else spell(cell) for cell in column], dtype=object)
    if column.dtype.kind == "M":
        column = (column - pd.Timestamp(0)).dt.total_seconds()
    return column.to_numpy(np.float64, na_value=np.nan)
