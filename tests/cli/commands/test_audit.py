import sys
from pathlib import Path

import numpy as np
import pytest

from surefit import ReLURegressor, audit, load

NUMERIC = "--drop id,city --alpha 0.05"


def save_network(outputs=1):
    rng = np.random.default_rng(0)
    shapes = {"hidden_weights": (2, 4), "hidden_bias": 4, "output_weights": (4, outputs)}
    arrays = {name: rng.normal(size=shape) for name, shape in shapes.items()}
    np.savez("net.npz", **arrays, output_bias=np.ones(outputs))


@pytest.fixture(autouse=True)
def network(folder):
    save_network()


def test_it_is_the_function_and_its_model_serves_the_other_commands(surefit, flats):
    flats.assign(w=np.arange(60) % 3).to_csv("train.csv", index=False)
    result = surefit.json(f"audit net.npz train.csv {NUMERIC} --weight w -o m")
    X, weight = flats[["area", "rooms"]], np.arange(60) % 3
    expected = audit("net.npz", X, flats["rent"], alpha=0.05, sample_weight=weight, random_state=0)
    assert (result["objective"], result["neurons"]) == (pytest.approx(expected.objective), 4)
    assert result["suboptimality"] == pytest.approx(expected.suboptimality._asdict())
    assert result["model"]["objective"] == load("m").certificate_.objective
    assert surefit.json("verify m train.csv")["ok"]
    assert surefit.json("predict m new_flats.csv")["rows"] == 20
    assert surefit.json("inspect m")["target"] == "rent"

    flats.assign(w=weight).iloc[:, ::-1].to_csv("reversed.csv", index=False)
    again = surefit.json("audit m reversed.csv --alpha 0.05")
    assert again["objective"] == pytest.approx(result["model"]["objective"])


def test_the_text_speaks_of_flags_and_nothing_is_saved(surefit, folder):
    before = set(folder.iterdir())
    result = surefit(f"audit net.npz flats.csv {NUMERIC} --max-time 1e-9")
    text = " ".join(result.stdout.split())
    assert "4 neurons" in text
    assert "needs --certify global" in text
    assert "Raise --max-time" in result.stderr
    assert set(folder.iterdir()) == before


@pytest.mark.parametrize(
    ("outputs", "labels", "loss"),
    [
        (1, ["TRUE", "FALSE"], "log_loss"),
        (1, [0, 1], "log_loss"),
        (1, [1, 2, 3], "squared_error"),
        (3, [10, 30, 20], "log_loss"),
    ],
)
def test_the_network_and_the_target_decide_the_loss(surefit, flats, outputs, labels, loss):
    save_network(outputs)
    flats.assign(rent=np.resize(labels, 60)).to_csv("train.csv", index=False)
    assert surefit.json(f"audit net.npz train.csv {NUMERIC} -o m")["loss"] == loss
    assert surefit.json("verify m train.csv")["ok"]
    if loss == "log_loss":
        assert surefit("predict m train.csv").stdout.split()[1] in map(str, labels)


def test_a_global_certificate_is_fitted_audited_and_verified(surefit):
    fitted = surefit.json(f"fit flats.csv {NUMERIC} --model relu --certify global -o m")
    audited = surefit.json(f"audit net.npz flats.csv {NUMERIC} --certify global -o better")
    assert fitted["scope"] == audited["model"]["scope"] == "global"
    at_least, at_most = audited["suboptimality"].values()
    assert at_least <= 1 - fitted["lower_bound"] / audited["objective"]
    assert at_most >= 1 - fitted["objective"] / audited["objective"]
    assert surefit.json("verify m flats.csv")["ok"]
    assert surefit.json("verify better flats.csv")["ok"]


def test_a_global_certificate_is_refused_in_the_words_of_the_command_line(surefit, flats):
    flats[["area", "rooms", "city"]].to_csv("cities.csv", index=False)
    np.savetxt("wide.csv", np.random.default_rng(0).normal(size=(40, 13)), delimiter=",")
    for file, words in ("cities.csv --model parallel", "one output"), ("wide.csv", "--max-time"):
        message = surefit(f"fit --model relu {file} --certify global", code=2).stderr
        assert words in message
        assert "--certify global" in message


def test_ctrl_c_keeps_what_was_proved_beside_the_old_model(surefit, ctrl_c_in):
    before = Path("flats.surefit").read_bytes()
    ctrl_c_in(ReLURegressor)
    result = surefit.json(f"audit net.npz flats.csv {NUMERIC} -o flats.surefit")
    assert result["model"]["status"] == "time_limit"
    assert result["model"]["objective"] <= result["objective"]
    assert Path("flats.surefit").read_bytes() == before
    assert surefit.json(f"verify {result['output']} flats.csv")["ok"]


def test_without_onnx_the_message_installs_it(surefit, monkeypatch):
    Path("net.onnx").write_bytes(b"\x08\x09")
    monkeypatch.setitem(sys.modules, "onnx", None)
    assert "pip install onnx" in surefit(f"audit net.onnx flats.csv {NUMERIC}", code=2).stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("net.npz flats.csv --drop id,city", "Give --alpha"),
        ("net.npz flats.csv --alpha 1", "'id', 'city'. Use --drop."),
        (f"net.npz flats.csv {NUMERIC} --drop area", "takes 2 features"),
        (f"net.npz flats.csv {NUMERIC} --loss log_loss", "too many for classes"),
        (f"net.npz flats.csv {NUMERIC} -o net.npz", "also an input"),
        (f"flats.csv net.npz {NUMERIC}", "holds no network"),
        (f"flats.surefit flats.csv {NUMERIC}", "TabularRegressor cannot be audited"),
    ],
)
def test_a_refused_audit_says_why(surefit, arguments, message):
    result = surefit(f"audit {arguments} --json", code=2)
    assert message in result.stderr
    assert result.stdout == ""


def test_several_targets_need_python(surefit):
    save_network(outputs=3)
    assert "in Python" in surefit(f"audit net.npz flats.csv {NUMERIC}", code=2).stderr


def test_a_deep_network_and_held_out_rows(surefit, flats):
    rng, shapes = np.random.default_rng(0), {"0": (4, 2), "2": (3, 4), "4": (1, 3)}
    np.savez("deep.npz", **{f"{at}.weight": rng.normal(size=size) for at, size in shapes.items()})
    flats[:30].to_csv("later.csv", index=False)
    result = surefit.json(f"audit deep.npz flats.csv {NUMERIC} --held-out later.csv")
    assert (result["frozen_layers"], result["features"]) == (1, 2)
    assert result["held_out"]["new"] < result["held_out"]["audited"]
    assert "Leave out -o" in surefit(f"audit deep.npz flats.csv {NUMERIC} -o m", code=2).stderr
