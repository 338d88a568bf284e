"""Additive fits that choose on a sample, and solve on all rows."""

import json
import mmap
import tempfile

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from long_tables import N_ROWS, lower_the_limits, policies, write_folder

import surefit
from surefit.cli import main
from surefit.cli.inputs.source import load_model, table_fingerprint
from surefit.core.rows.spill import Spill
from surefit.estimators.tabular.additive import sampling
from surefit.estimators.tabular.additive.given_rows import in_parts

FRAME = policies()
X, y = FRAME.drop(columns="claims"), FRAME["claims"]


@pytest.fixture(scope="module", autouse=True)
def low_limits():
    with pytest.MonkeyPatch.context() as monkeypatch:
        lower_the_limits(monkeypatch)
        yield


@pytest.fixture(scope="module")
def model():
    return regressor().fit(X, y)


def regressor():
    return surefit.AdditiveRegressor(
        exposure="years", interactions=[("age", "town")], random_state=0
    )


def planned(X, y, groups=None, kind=surefit.AdditiveRegressor, **arguments):
    return kind(**arguments)._read(X, in_parts(X, y, None, groups), 0).plan(widen=False)


def assert_same_problem(one, other):
    assert (one.alpha_, one.validation_split_) == (other.alpha_, other.validation_split_)
    assert one.validation_scores_ == pytest.approx(other.validation_scores_)
    assert one.certificate_.objective == pytest.approx(other.certificate_.objective, rel=1e-4)


def test_the_certificate_is_about_all_rows(model):
    assert "in a sample of 5" in model.validation_split_
    used, predicted = X["years"] > 0, model.predict(X)
    counts, means = y[used].to_numpy(), predicted[used]
    deviance = counts * np.log(counts.clip(1) / means) - counts + means
    objective = deviance.sum() / X["years"].sum() + model.alpha_ * model.network_.penalty
    assert model.certificate_.objective == pytest.approx(objective, rel=1e-9)
    assert model.certificate_.status == "converged" and surefit.verify(model, X, y).ok
    assert predicted.sum() == pytest.approx(y.sum(), rel=1e-3)
    assert np.array_equal(model.certificate_.dual[:, 0] != 0, used)
    assert not surefit.verify(model, X, y + (np.arange(N_ROWS) == 2999)).ok


def test_ranges_and_levels_are_those_of_all_rows(model):
    used, fields = X[X["years"] > 0], model.predictor_.schema.fields
    assert (
        fields["age"].range.low <= used["age"].min() < used["age"].max() <= fields["age"].range.high
    )
    town = next(own.column for own in model.predictor_.inputs if own.label == "town")
    shares = used["town"].fillna("").value_counts(normalize=True).to_dict()
    assert "Uig" in shares and dict(zip(town.levels, town.shares, strict=True)) == pytest.approx(
        shares
    )


def test_the_rows_order_and_container_do_not_matter(model):
    shuffled = dd.from_pandas(FRAME.sample(frac=1, random_state=0), npartitions=4, sort=False)
    other = regressor().fit(shuffled.drop(columns="claims"), shuffled["claims"])
    assert_same_problem(model, other)
    assert other.predict(X) == pytest.approx(model.predict(X), rel=0.02)
    assert surefit.verify(model, shuffled, shuffled["claims"]).ok and surefit.verify(other, X, y).ok


def test_a_folder_is_fitted_and_verified_in_parts(model, tmp_path):
    unlabelled = pd.concat([FRAME[:7].assign(claims=np.nan), FRAME], ignore_index=True)
    folder, path = (
        write_folder(unlabelled.astype({"claims": float}), tmp_path / "rows"),
        tmp_path / "m",
    )

    def command(*arguments):
        result = CliRunner().invoke(main, [*map(str, arguments), "--json"], catch_exceptions=False)
        return json.loads(result.stdout), result.stderr

    flags = "--model", "additive", "--exposure", "years", "--interactions", "age:town"
    summary, notes = command("fit", folder, *flags, "-o", path)
    assert summary["rows"] == N_ROWS and "Dropped 7 rows" in notes
    other, source = load_model(str(path))
    assert_same_problem(model, other)
    assert source.fingerprint == table_fingerprint(other, X, y.to_numpy())
    assert surefit.verify(other, X, y).ok and command("verify", path, folder)[0]["ok"]
    surefit.save(model, path)
    assert command("verify", path, folder, "--target", "claims")[0]["ok"]
    (folder / "part.3000.parquet").unlink()
    assert command("verify", path, folder, "--target", "claims")[0]["verdict"] == "refuted"


def test_a_bad_row_is_named_wherever_it_is():
    with pytest.raises(ValueError, match=r"holds -1 in row 2345 \(counting"):
        regressor().set_params(loss="poisson").fit(X, y.mask(y.index == 2345, -1))
    with pytest.warns(UserWarning, match=r"1e\+06 in row 2345 \(counting"):
        planned(X[["age"]], (X["age"].fillna(0) % 1).mask(y.index == 2345, 1e6))


def test_alpha_falls_with_the_root_of_the_rows():
    assert planned(X, y).sample.noise == pytest.approx((500 / N_ROWS) ** 0.5, rel=0.01)


def test_an_id_with_few_rows_is_found_and_held_out_whole():
    rng = np.random.default_rng(0)
    ids = np.repeat(np.arange(N_ROWS // 3), 3)
    table = pd.DataFrame({"patient": ids, "dose": rng.normal(size=N_ROWS)})
    target = rng.normal(size=N_ROWS)[ids] + table["dose"]
    for plan in planned(table, target), planned(table[["dose"]], target, groups=ids):
        data, split = plan.table.data, plan.held_outs[0].splits[0]
        own = ids[data.rows.used][data.merged.distinct.first]
        assert np.mean(np.bincount(own)[own] == 3) > 0.95
        assert not set(own[split.train > 0]) & set(own[split.held_out > 0])
    assert "new 'patient' values" in planned(table, target).held_outs[0].description


def test_a_counter_of_time_is_found_though_the_sample_has_gaps():
    table = pd.DataFrame({"t": np.arange(N_ROWS), "age": X["age"]})
    assert planned(table, y).held_outs[0].description == "later rows, by 't'"


def test_rare_classes_and_common_rows_keep_their_shares():
    table = X[["age"]].mask(pd.Series(np.arange(N_ROWS) % 2 == 0), 30.0, axis=0)
    labels = np.where(np.arange(N_ROWS) % 1000 == 1, "fraud", "fine")
    plan = planned(table, labels, kind=surefit.AdditiveClassifier, class_weight="balanced")
    rows, target = plan.sample.rows, plan.table.data.target
    assert np.sum(rows.y == "fraud") == 3
    assert target.class_weights == pytest.approx([N_ROWS / 2 / (N_ROWS - 3), N_ROWS / 6])
    assert np.average(rows.frame["age"] == 30, weights=rows.weight) == pytest.approx(0.5, abs=0.06)


def test_a_column_that_one_row_makes_text_is_a_category():
    days = X["born"].astype(str).mask(y.index == 2345, "unknown")
    assert planned(pd.DataFrame({"day": days}), y).table.data.merged.kinds == {"day": "category"}


def test_a_short_table_is_not_sampled():
    plan = planned(X[: sampling.LONG_ROWS], X["years"][: sampling.LONG_ROWS])
    assert len(plan.sample.rows.used) == sampling.LONG_ROWS and plan.sample.noise == 1


def test_spilled_frames_are_mapped_and_leave_no_file(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    kept = Spill().keep(FRAME)
    pd.testing.assert_frame_equal(kept, FRAME)
    base = kept["age"].to_numpy()
    while isinstance(base, np.ndarray):
        base = base.base
    assert isinstance(base.obj, mmap.mmap) and not list(tmp_path.iterdir())
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "absent"))
    with pytest.raises(ValueError, match="Set TMPDIR"):
        Spill().keep(FRAME)
