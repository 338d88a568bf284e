from copy import copy

import numpy as np
import pandas as pd
import pytest
from matplotlib.collections import LineCollection
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure
from sklearn.pipeline import make_pipeline

import surefit
from surefit import plot
from surefit.core.runtime.errors import InputError
from surefit.networks.relu import ReLUNetwork

pytestmark = pytest.mark.filterwarnings("error", "ignore:At alpha=.* no neuron")

LABELS = np.array(["_low", r"$\bad{$", "high"])


def relu(X, y, kind=surefit.ReLURegressor, **settings):
    return kind(**{"alpha": 0.01, "random_state": 0} | settings).fit(X, y)


def gated(X, y, kind=surefit.GatedReLURegressor, **settings):
    return relu(X, y, kind, gates=8, **settings)


def thirds(y):
    return LABELS[np.digitize(y, np.quantile(y, [1 / 3, 2 / 3]))]


def labelled(ax, start):
    return [each for each in [*ax.lines, *ax.collections] if each.get_label().startswith(start)]


def segments(ax, start):
    return [segment for lines in labelled(ax, start) for segment in lines.get_segments()]


def legend_of(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


@pytest.mark.parametrize("bias", [True, False])
def test_hinge_lines_lie_where_a_neuron_of_their_sign_has_input_zero(rows, ax, bias):
    model = relu(*rows, bias=bias)
    assert plot.fit(model, *rows, ax=ax) is ax
    network = model.network_
    for way, sign in [("up", 1), ("down", -1)]:
        own = np.sign(network.output_weights[:, 0]) == sign
        drawn = np.array(segments(ax, f"hinge, bends {way}"))
        inputs = drawn @ network.hidden_weights[:, own] + network.hidden_bias[own]
        matches = abs(inputs).max(axis=1) < 1e-12
        assert matches.any(axis=1).all()
        splits_rows = np.ptp(
            np.sign(rows[0] @ network.hidden_weights + network.hidden_bias), axis=0
        )
        assert matches.any(axis=0)[splits_rows[own] == 2].all()


def test_stronger_is_thicker_and_hinges_out_of_view_are_counted(rows, ax):
    model = copy(gated(*rows))
    # Upright, level, out of view, and without a slope.
    hidden, bias = np.array([[1.0, 0, 1, 0], [0, 1, 1, 0]]), np.array([-1.0, 1, 50, 1])
    model.network_ = ReLUNetwork(hidden, bias, np.array([[3.0], [1], [1], [1]]), np.zeros(1))
    plot.fit(model, *rows, ax=ax)
    (lines,) = labelled(ax, "hinge")
    level, upright = lines.get_segments()
    np.testing.assert_allclose(np.sort(level, axis=0).T, [ax.get_xlim(), [-1, -1]])
    np.testing.assert_allclose(np.sort(upright, axis=0).T, [[1, 1], ax.get_ylim()])
    assert lines.get_linewidths()[0] < lines.get_linewidths()[1]
    assert ax.get_title() == "4 neurons, 2 hinges in view"


def test_the_curve_is_the_prediction_and_bends_only_at_the_marked_kinks(rows, ax):
    X, y = rows[0][:, :1], rows[1]
    model = relu(X, y)
    plot.fit(model, X, y, ax=ax)
    x, height = labelled(ax, "fit")[0].get_data()
    np.testing.assert_allclose(height, model.predict(x[:, None]))
    kinks = np.asarray(labelled(ax, "kinks")[0].get_offsets())
    assert sorted(kinks[:, 0]) == sorted(segment[0, 0] for segment in segments(ax, "hinge"))
    corners = np.vstack([[x[0], height[0]], kinks[np.argsort(kinks[:, 0])], [x[-1], height[-1]]])
    np.testing.assert_allclose(np.interp(x, *corners.T), height, atol=1e-9)


@pytest.mark.parametrize("bias", [True, False])
def test_a_gated_curve_is_broken_at_the_gates_in_use(rows, ax, bias):
    X, y = rows[0][:, :1], rows[1]
    model = gated(X, y, bias=bias)
    plot.fit(model, X, y, ax=ax)
    gates = model.network_.gates[:, model.network_.weights.any(axis=(1, 2))]
    flips = np.unique(-gates[1] / gates[0]) if bias else np.zeros(1)
    x, height = labelled(ax, "fit")[0].get_data()
    np.testing.assert_allclose(x[np.isnan(height)], flips[(x[0] < flips) & (flips < x[-1])])


@pytest.mark.parametrize("n_classes", [2, 3])
def test_regions_have_the_colour_of_the_predicted_class(rows, ax, n_classes):
    X, labels = rows[0], thirds(rows[1]) if n_classes == 3 else rows[1] > 1
    model = gated(X, labels, surefit.GatedReLUClassifier)
    plot.fit(model, X, labels, ax=ax)
    ax.figure.draw_without_rendering()
    assert legend_of(ax)[:n_classes] == [str(label) for label in model.classes_]
    dots = ax.get_legend().legend_handles[:n_classes]
    colours = np.array([to_rgb(dot.get_color()) for dot in dots])
    pixels = ax.images[0].get_array()
    grid = np.meshgrid(
        *(np.linspace(*ends, len(pixels)) for ends in (ax.get_xlim(), ax.get_ylim()))
    )
    predicted = np.searchsorted(model.classes_, model.predict(np.reshape(grid, (2, -1)).T))
    np.testing.assert_allclose(pixels[..., :3].reshape(-1, 3), colours[predicted])
    for label, colour, drawn in zip(model.classes_, colours, labelled(ax, "rows"), strict=True):
        assert sorted(drawn.get_offsets()[:, 0]) == sorted(X[labels == label, 0])
        np.testing.assert_allclose(drawn.get_facecolor()[0, :3], colour)


@pytest.mark.parametrize(
    ("loss", "method"), [("log_loss", "predict_proba"), ("squared_hinge", "decision_function")]
)
def test_a_classifier_on_one_feature_has_a_curve_for_each_class(rows, ax, loss, method):
    X, labels = rows[0][:, :1], thirds(rows[1])
    model = relu(X, labels, surefit.ReLUClassifier, loss=loss)
    curves = labelled(plot.fit(model, X, labels, ax=ax), "fit")
    expected = getattr(model, method)(curves[0].get_xdata()[:, None])
    np.testing.assert_allclose([curve.get_ydata() for curve in curves], expected.T)


def test_names_come_from_frames_and_stay_text(rows, ax):
    X, y = pd.DataFrame(rows[0], columns=[r"$\bad{$", "$ a^ $"]), pd.Series(rows[1], name="$_$")
    plot.fit(gated(X, y), X, y, ax=ax).figure.draw_without_rendering()  # A formula would fail here.
    assert [ax.get_xlabel(), ax.get_ylabel(), ax.figure.axes[1].get_ylabel()] == [*X, "$_$"]


def test_many_classes_and_an_unknown_label_leave_the_legend_on_the_figure(rows):
    X, labels = rows[0], np.arange(60) % 20
    model = gated(X, labels, surefit.GatedReLUClassifier, alpha=10)
    ax = plot.fit(model, X, np.r_[99, labels[1:]], ax=Figure().add_subplot())
    assert legend_of(ax)[-2:] == ["and 6 more", "not a class of the model"]
    ax.figure.draw_without_rendering()
    legend = ax.get_legend().get_window_extent()
    assert 0 <= legend.y0 < legend.y1 <= ax.xaxis.label.get_window_extent().y0


@pytest.mark.parametrize("n_features", [1, 2])
def test_constant_columns_and_no_neurons(ax, n_features):
    X, y = np.full((5, n_features), 3.0), np.ones(5)
    plot.fit(gated(X, y), X, y, ax=ax).figure.draw_without_rendering()
    assert ax.get_title().startswith("No neurons")
    assert not any(isinstance(each, LineCollection) for each in ax.collections)
    assert ax.get_xlim() == (2.5, 3.5)


def test_many_rows_are_sampled_and_the_title_says_so(rows, ax):
    X = np.linspace(-2, 2, 50_000)[:, None]
    plot.fit(gated(rows[0][:, :1], rows[1]), X, 2 * X[:, 0], ax=ax)
    dots = labelled(ax, "rows")[0].get_offsets()
    np.testing.assert_array_equal(dots[:, 1], 2 * dots[:, 0])
    assert f"{len(dots):,} of 50,000 rows" in ax.get_title()


def test_refusals_give_the_remedy(rows, ax):
    X, y = rows
    wide, model = np.c_[X, y], gated(X, y)
    for arguments, remedy in [
        ((gated(wide, y), wide, y), "3 features.*one or two columns"),
        ((gated(X, X), X, X), "2 targets.*one target"),
        ((surefit.ReLUClassifier(), X, y), "Call its fit"),
        ((surefit.TabularRegressor(), X, y), "Fit a ReLURegressor"),
        ((make_pipeline(model), X, y), "last step"),
        ((model, X, None), "Pass the targets"),
        ((model, X, y[1:]), "Pass the same rows"),
        ((model, X, X), "Pass the targets"),
        ((model, X * np.nan, y), "Remove or fill"),
        ((gated(X, y > 1, surefit.GatedReLUClassifier), X, thirds(y)), "as they were given"),
    ]:
        with pytest.raises(InputError, match=remedy):
            plot.fit(*arguments, ax=ax)
    assert not ax.has_data()


@pytest.mark.parametrize("is_gated", [False, True])
def test_a_parallel_network_shows_its_first_layer(rows, ax, is_gated):
    X, y = rows
    model = relu(X, y, surefit.ParallelReLURegressor, patterns=6, gated=is_gated)
    network = model.network_
    plot.fit(model, X, y, ax=ax)
    assert ax.get_title().startswith(f"{network.n_subnetworks} subnetworks")
    planes = network.gates
    if not is_gated:
        planes = np.concatenate([network.layers[0], network.hidden_bias[:, None]], axis=1)
    planes = planes.mT.reshape(-1, 3)
    planes = planes[planes.any(axis=1)]
    drawn = segments(ax, "first-layer gate" if is_gated else "first-layer hinge")
    assert drawn
    for ends in drawn:
        distances = abs(np.c_[ends, [1, 1]] @ planes.T) / np.linalg.norm(planes, axis=1)
        assert distances.max(axis=0).min() < 1e-9


@pytest.mark.parametrize("is_gated", [False, True])
@pytest.mark.parametrize("widths", [(2, 1), (2, 2, 1)])
def test_a_parallel_curve_has_the_corners_and_jumps_of_every_layer(rows, ax, is_gated, widths):
    X, y = rows[0][:, :1], np.sin(3 * rows[0][:, 0])
    model = relu(X, y, surefit.ParallelReLURegressor, widths=widths, patterns=12, gated=is_gated)
    x, height = labelled(plot.fit(model, X, y, ax=ax), "fit")[0].get_data()
    middle, drawn = (x[1:] + x[:-1]) / 2, (height[1:] + height[:-1]) / 2
    joined = np.isfinite(drawn)
    assert drawn[joined] == pytest.approx(model.predict(middle[joined, None]), abs=1e-9)


@pytest.mark.parametrize("is_gated", [False, True])
@pytest.mark.parametrize("n_features", [1, 2])
def test_a_parallel_network_without_subnetworks(rows, ax, is_gated, n_features):
    X, y = rows[0][:, :n_features], rows[1]
    model = relu(X, y, surefit.ParallelReLURegressor, alpha=100.0, gated=is_gated)
    assert plot.fit(model, X, y, ax=ax).get_title() == "No subnetworks: a constant"
