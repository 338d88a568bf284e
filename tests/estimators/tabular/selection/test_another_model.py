"""The encoder and the validation serve a model that is no blend, as they stand."""

import numpy as np
import pytest
from sklearn.linear_model import Ridge

from surefit.estimators.tabular.encoding.training_data import encode_rows, labelled_rows
from surefit.estimators.tabular.prediction.intervals import NewRows
from surefit.estimators.tabular.selection.error_sizes import held_out_error_model
from surefit.estimators.tabular.selection.validation import plan_validation


def test_ridge_regression_is_tuned_scored_and_given_intervals(orders):
    X, y = orders
    data = encode_rows(labelled_rows(X, y, None), has_classes=False, stacklevel=1, time_column=None)
    (validation,) = plan_validation(data, None, X, y, None, seed=0)
    held_out, inputs = validation.held_out, data.encoder.encode(data.cells, np.arange(len(data.y)))

    def held_out_outputs(alpha):
        parts = [
            Ridge(alpha)
            .fit(inputs, data.y, split.train)
            .predict(data.encoder.encode(held_out.cells, places))
            for split, places in zip(held_out.splits, held_out.places, strict=True)
        ]
        return np.concatenate(parts)[:, None]

    alpha = min((1.0, 1e4), key=lambda alpha: held_out.error(held_out_outputs(alpha)))
    outputs = held_out_outputs(alpha)
    assert held_out.scores(outputs)["rmse"] < 0.85 * held_out.baseline_scores()["rmse"]

    schema = data.schema.with_encodings(data.encoder.columns)
    errors = held_out_error_model(data, held_out, outputs, dict.fromkeys(schema.names, 0.0))
    cells, n_rows = schema.read(X)
    model = Ridge(alpha).fit(inputs, data.y, data.weight)
    predicted = model.predict(data.encoder.encode(cells, np.arange(n_rows)))
    half_width = errors.size(0.8) * errors.scales(NewRows.of(cells, predicted, schema))
    is_covered = np.abs(predicted - data.target.encode(y.to_numpy())) <= half_width
    assert is_covered.mean() == pytest.approx(0.8, abs=0.07)
