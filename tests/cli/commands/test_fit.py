import gzip
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from surefit import ReLURegressor, TabularRegressor, load
from surefit.cli.summary import certificate_lines

QUICK = "--alpha 0.05 --certify neurons"
NUMERIC = "--drop id,city --alpha 0.05"
KEYS = {"rows", "features", "target", "task", "neurons", "objective", "lower_bound", "gap"}
KEYS |= {"scope", "status", "validation_scores", "baseline_scores"}


@pytest.mark.parametrize("model", ["tabular", "relu", "gated", "parallel"])
@pytest.mark.parametrize("task", ["regression", "classification"])
def test_every_model_beats_the_baseline_and_verifies(surefit, flats, model, task):
    if task == "classification":
        flats["rent"] = np.where(flats["rent"] > 12, "high", "low")
    flats.to_csv("train.csv", index=False)
    result = surefit.json(f"fit train.csv {NUMERIC} --model {model}")
    assert set(result) >= KEYS
    assert [result[key] for key in ("rows", "features", "target", "task")] == [60, 2, "rent", task]
    assert result["lower_bound"] <= result["objective"]
    error = "rmse" if task == "regression" else "brier"
    assert result["validation_scores"][error] < result["baseline_scores"][error]
    assert surefit.json("verify train.surefit train.csv")["ok"]


def test_relu_is_the_estimator_on_the_numbers_as_they_are(surefit, flats):
    result = surefit.json(f"fit flats.csv {NUMERIC} --model relu --seed 3")
    model = ReLURegressor(alpha=0.05, random_state=3).fit(flats[["area", "rooms"]], flats["rent"])
    assert result["objective"] == pytest.approx(model.certificate_.objective)


@pytest.mark.parametrize("gated", ["", "--gated"])
def test_a_parallel_model_through_every_command(surefit, flats, gated):
    flats.assign(rent=flats["rent"] > 12, w=np.arange(60) % 3).to_csv("train.csv", index=False)
    flags = f"{NUMERIC} --model parallel --widths 2,3 --rank 1 --weight w {gated}"
    result, model = surefit.json(f"fit train.csv {flags} -o m"), load("m")
    assert (result["widths"], result["gated"]) == ([2, 3], bool(gated))
    assert result["subnetworks"] == model.network_.n_subnetworks > 0
    assert result["low_rank"] == vars(model.low_rank_) | {"guarantee": str(model.low_rank_)}
    assert surefit.json("verify m train.csv")["ok"]
    assert surefit.json("score m train.csv")["scores"]["accuracy"] > 0.5
    assert surefit.json("predict m new_flats.csv --proba")["rows"] == 20
    shown = " ".join(surefit("inspect m").stdout.split())
    assert "of widths 2,3" in shown
    assert str(model.low_rank_) in shown
    refusal = surefit("audit m train.csv --alpha 1", code=2).stderr
    assert "ParallelReLUClassifier cannot be audited" in refusal


@pytest.mark.parametrize(
    ("flags", "trainer"), [("", "Adam"), ("--model relu --certify neurons", "a local search")]
)
def test_scores_come_first_and_the_scope_neurons_is_no_headline(surefit, flags, trainer):
    for line in (f"fit flats.csv {NUMERIC} {flags}", "inspect flats.surefit"):
        result = surefit(line)
        text = " ".join(result.stdout.split())
        assert text.index("baseline") < text.index("Certificate")
        assert result.stderr == ""  # A pipe gets no progress.
        assert f"trained by {trainer}, and are not covered" in text
        assert not re.search("converged|gap|certified|%", text)


def test_printed_bounds_claim_no_more_than_was_proved(flats):
    model = ReLURegressor(0.05, certify="patterns").fit(flats[["area"]], flats["rent"])
    model.certificate_ = replace(model.certificate_, lower_bound=0.01023288, gap=1.21e-5)
    assert certificate_lines(model)[1].endswith("lower bound 0.0102328, gap 1.3e-05")


def test_what_fit_was_told_is_remembered(surefit, flats):
    flats = flats.assign(w=np.arange(60) % 3, house=np.arange(60) // 4, seen="01/02/2024")
    flats.loc[::2, "seen"] = "03/04/2024"
    flats.loc[[3, 7], "rent"] = np.nan
    flats.to_csv("odd.txt", sep=":", decimal=",", index=False)
    result = surefit(
        "fit odd.txt --separator : --dayfirst --target-column 5 --drop id --categorical rooms "
        f"--weight w --group house {QUICK}"
    )
    assert "Dropped 2 rows without a target (lines 5, 9)" in result.stderr
    assert list(load("odd.surefit").feature_names_in_) == ["city", "area", "rooms", "seen"]
    assert surefit.json("verify odd.surefit odd.txt")["ok"]
    scored = surefit.json("score odd.surefit odd.txt")
    assert (scored["rows"], scored["weighted"]) == (58, True)


def test_gzip_on_standard_input(surefit):
    packed = gzip.compress(Path("flats.csv").read_bytes())
    assert surefit.json(f"fit - {NUMERIC} --model gated", stdin=packed)["output"] == "model.surefit"
    assert surefit.json("verify model.surefit -", stdin=packed)["ok"]


@pytest.mark.parametrize("model", ["tabular", "relu", "gated", "parallel"])
def test_a_fit_that_runs_out_of_time_is_saved(surefit, model):
    result = surefit.json(f"fit flats.csv --drop id,city --model {model} --max-time 1e-9 -o m")
    assert result["lower_bound"] <= result["objective"]
    assert surefit.json("verify m flats.csv")["ok"]


@pytest.mark.parametrize(
    ("name", "estimator"), [("tabular", TabularRegressor), ("relu", ReLURegressor)]
)
def test_ctrl_c_saves_the_model_so_far(surefit, ctrl_c_in, name, estimator):
    ctrl_c_in(estimator)
    result = surefit(f"fit flats.csv {NUMERIC} --model {name} -o m")
    assert "Ctrl-C" in result.stderr
    assert "warm_start" not in result.stderr
    assert "time_limit" in result.stdout
    assert surefit.json("verify m flats.csv")["ok"]


def test_an_unfinished_model_replaces_no_file(surefit, folder, ctrl_c_in):
    ctrl_c_in(ReLURegressor)
    for beside in ("flats.unfinished.surefit", "flats.unfinished-2.surefit"):
        before = {path: path.read_bytes() for path in folder.iterdir()}
        result = surefit(f"fit flats.csv {NUMERIC} --model relu")
        assert f"saved as {beside}, and flats.surefit was left" in result.stderr
        assert result.stdout.endswith(f"Saved {beside}\n")
        assert isinstance(load(beside), ReLURegressor)
        assert {path: path.read_bytes() for path in before} == before


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--target rnet", "Did you mean 'rent'?"),
        ("--target-column 6", "from 1 to 5"),
        ("--target rent --target-column 5", "Give one of them"),
        ("--target id", "too many for classes"),
        ("--target city --task regression", "text column"),
        ("--task classification", "--task regression"),
        ("--target rent --drop rent", "only one of the target and --drop"),
        ("--drop id,city,area,rooms", "No column is left"),
        ("--weight city", "weight 'city'"),
        ("--alpha 0", "above 0"),
        ("--max-time nan", "above 0"),
        ("--certify gates", "--certify"),
        ("--model relu", "'id', 'city'"),
        ("--model relu --categorical rooms", "cannot use --categorical"),
        ("--model gated --certify neurons", "cannot use --certify"),
        ("--widths 2,1", "cannot use --widths"),
        ("--model relu --rank 1", "cannot use --rank"),
        ("--model gated --gated", "cannot use --gated"),
        ("--model parallel --gated --certify neurons", "cannot use --certify"),
        ("--model parallel --categorical rooms", "cannot use --categorical"),
        ("--model parallel --widths 2", "such as 2,1"),
        ("--model parallel --widths 2,0", "such as 2,1"),
        ("--model parallel --rank 0", "--rank"),
        (f"{NUMERIC} --model parallel --widths 999999999,999999999,1", "smaller widths"),
        (f"{NUMERIC} --model parallel --widths 5,1 --certify global", "else --certify patterns"),
        ("--scheduler inproc://none", "needs the table on one machine"),
        ("--scheduler inproc://none --model relu --group city", "--group needs all rows"),
        ("--scheduler inproc://none --model relu --certify global", "global needs all rows"),
        ("--separator ::", "one character"),
        ("-o flats.csv", "also an input"),
        ("-o nowhere/m.surefit", "does not exist"),
        ("-o .", "directory"),
        ("-o -", "standard output"),
    ],
)
def test_a_refused_fit_says_why_and_changes_no_file(surefit, folder, arguments, message):
    before = {path: path.read_bytes() for path in folder.iterdir()}
    result = surefit(f"fit flats.csv {arguments} --json", code=2)
    assert message in result.stderr
    assert result.stdout == ""
    assert {path: path.read_bytes() for path in folder.iterdir()} == before


@pytest.mark.parametrize(
    ("content", "arguments", "message"),
    [
        ("", "", "is empty"),
        ("x,y\n1,\n2,\n", "", "No row has a target"),
        ("x,y\n1,a\n2,a\n", "", "only one class"),
        ("x,y\n1,2024-01-01\n2,2024-01-02\n", "", "date column"),
        ("x,y\n1,5\n?,6\n3,7\n", "--model gated", "no value in line 3"),
        ("x,w,y\n1,1,5\n2,-1,6\n", "--weight w", "line 3"),
        ("x,g,y\n1,a,5\n2,a,6\n", "--model gated --group g", "in one group"),
    ],
)
def test_a_table_that_cannot_be_fitted(surefit, content, arguments, message):
    assert message in surefit(f"fit - {arguments}", stdin=content, code=2).stderr


@pytest.mark.parametrize("model", ["relu", "gated", "parallel"])
def test_without_alpha_the_columns_are_scaled_and_alpha_is_chosen(surefit, flats, model):
    flats.assign(area=1e-6 * flats["area"] + 9).to_csv("tiny.csv", index=False)
    result = surefit.json(f"fit tiny.csv --drop id,city --model {model} -o m")
    assert result["standardized"] and result["alpha"] == load("m").alpha_
    assert result["validation_scores"]["rmse"] < 0.7 * result["baseline_scores"]["rmse"]
    assert surefit.json("verify m tiny.csv")["ok"]
    assert surefit.json("score m tiny.csv")["rows_are"] == "training"
    surefit("report m tiny.csv -o report.html")
