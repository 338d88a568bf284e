import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import surefit as library
from surefit.cli.report.predictions import MOST_DOTS

OLD_FILES = [
    file
    for file in sorted((Path(__file__).parents[2] / "io").glob("version_*/*.surefit"))
    # Of the earlier formats, the files that lack something that the page shows.
    if file.parent.name not in ("version_1", "version_2")
    or file.stem in ("gated_classifier", "tabular_regressor")
]
EVERYTHING = "effects importances dependence failures scores data training certificate alphas"


def page():
    return Path("report.html").read_text(encoding="utf-8")


def sections():
    return re.findall(r'<(?:section|div) id="(\w+)">', page())


def words():
    return " ".join(re.sub("<style>.*</style>|<[^>]*>", " ", page(), flags=re.DOTALL).split())


@pytest.fixture(scope="module")
def first_report(surefit, fitted_folder, tmp_path_factory):
    output = tmp_path_factory.mktemp("page") / "report.html"
    files = f"{fitted_folder}/flats.surefit {fitted_folder}/new_flats.csv"
    return surefit.json(f"report {files} -o {output}"), output.read_bytes()


@pytest.fixture
def result(first_report):
    """What `report flats.surefit new_flats.csv` printed. Its page is in report.html."""
    Path("report.html").write_bytes(first_report[1])
    return first_report[0]


def test_the_page_has_every_section_and_the_scores_of_score(surefit, result):
    assert result["scores"] == surefit.json("score flats.surefit new_flats.csv")["scores"]
    rents = pd.read_csv("new_flats.csv")["rent"]
    assert result["baseline_scores"]["rmse"] == pytest.approx(rents.std(ddof=0))
    assert (result["rows"], result["rows_are"]) == (20, "unknown")
    assert result["below_baseline"] is None and not any(result["unfamiliar"].values())
    assert sections() == EVERYTHING.split()
    contents = re.findall(r'<li><a href="#(\w+)">', page())
    assert contents == re.findall(r'<section id="(\w+)">', page())
    assert "Dropped on request id" in words()
    assert f"RMSE, this file {result['scores']['rmse']:#.3g}" in words()
    assert words().index("RMSE, held-out rows") < words().index("RMSE, this file")
    assert not re.search("unseen|fair", words(), re.IGNORECASE)


def test_training_rows_are_named_and_are_no_headline(surefit):
    assert surefit.json("report flats.surefit flats.csv")["rows_are"] == "training"
    assert "Training rows." in words()
    assert re.findall("RMSE, ([\\w-]+)", words()) == ["held-out"]


def test_a_blend_quotes_its_weakest_member_and_claims_nothing_of_the_average(result):
    certificates = library.load("flats.surefit").certificates_
    weakest = max(certificates, key=lambda certificate: certificate.gap)
    assert len(certificates) > 1
    assert str(weakest) in words().replace("&#39;", "'")
    assert "none covers the average" in words()
    assert not re.search("optim|converged|certified", words())
    assert "trained by Adam, and are not covered" in words()
    assert "gap" not in words().partition("The figures of each certificate")[0].lower()
    assert all(f"{each.objective:.6g}" in words() for each in certificates)


def test_interval_coverage_is_that_of_predict(surefit, result):
    ends = surefit.json("predict flats.surefit new_flats.csv --interval 0.8")["columns"]
    inside = pd.read_csv("new_flats.csv")["rent"].between(ends["lower"], ends["upper"]).mean()
    assert re.search(rf"80% interval ±\S+ {100 * inside:.1f}%", words())


@pytest.mark.parametrize("is_empty", [False, True])
def test_a_file_without_targets_is_described_but_not_scored(surefit, flats, is_empty):
    flats.assign(rent=None).iloc[:, : 4 + is_empty].to_csv("bare.csv", index=False)
    assert surefit.json("report flats.surefit bare.csv")["scores"] == {}
    assert "Nothing is scored on this file" in words()
    assert "What the model predicts" in words()
    assert "This file" not in words()


def test_without_targets_a_classifier_shows_the_shares_that_it_predicts(surefit, flats):
    flats.drop(columns="city").to_csv("bare.csv", index=False)
    surefit("report city.surefit bare.csv")
    share = np.mean(library.load("city.surefit").predict(flats) == "007")
    assert f"007 {share:.1%}" in words().partition("What the model predicts")[2]


def test_what_was_reinterpreted_is_on_the_page(surefit, flats):
    flats.loc[0, "rent"], flats.loc[1, "area"], flats.loc[2:7, "city"] = None, 500, "Riga"
    flats.assign(extra=1).rename(columns={"rooms": "ROOMS"}).to_csv("odd.csv", index=False)
    surefit("report flats.surefit odd.csv")
    assert "Unknown to the model extra Notes" in words()
    for part in ["Dropped 1 row without a target", "regardless of case", "far outside their"]:
        assert part in words()
    assert "city category none 10.2%" in words()


def test_without_its_proof_the_training_file_is_still_recognised(surefit):
    assert surefit.json("report gated.surefit flats.csv")["rows_are"] == "training"
    assert surefit.json("report gated.surefit new_flats.csv")["rows_are"] == "unknown"
    assert "cannot be rechecked" in words()
    assert "Gap in the training objective" in words()


@pytest.mark.parametrize("model", ["tabular", "relu"])
def test_a_model_without_neurons(surefit, model):
    surefit(f"fit flats.csv --drop id,city --model {model} --alpha 1000")
    surefit("report flats.surefit new_flats.csv")
    assert "No column changes the predictions" in words()
    assert "dependence" not in sections()


@pytest.mark.parametrize("file", OLD_FILES, ids=lambda file: file.stem)
def test_every_kind_of_model_file(surefit, file):
    model, rng = library.load(file), np.random.default_rng(0)
    names = getattr(model, "feature_names_in_", [f"x{n}" for n in range(model.n_features_in_)])
    table = pd.DataFrame(rng.normal(size=(30, len(names))), columns=names)
    predictor, columns = getattr(model, "predictor_", None), ()
    if is_additive := hasattr(predictor, "inputs"):
        table, columns = table.abs(), [own.column for own in predictor.inputs]
    elif predictor:
        table, columns = table.abs(), predictor.members[0].encoder.columns
    for column in columns:
        if column.kind == "date":
            table[column.name] = pd.date_range("2024-01-01", periods=30)
        elif column.kind == "category":
            table[column.name] = rng.choice(column.levels, 30)
    table["y"] = rng.choice(getattr(model, "classes_", [1.5, 2.5]), 30)
    table.to_csv("rows.csv", index=False)
    surefit(f"report {file} rows.csv --target y")
    assert {"importances", "curves" if is_additive else "dependence"} <= set(sections())
    is_certified = hasattr(model, "certificate_") or hasattr(model, "certificates_")
    assert ("certificate" in sections()) == is_certified
    assert not re.search(r"\bnan\b", page())


def test_several_outputs_are_drawn_but_not_scored(surefit, flats):
    model = library.GatedReLURegressor(0.01, gates=3, random_state=0)
    library.save(model.fit(flats[["area"]], flats[["rent", "rooms"]]), "two.surefit")
    assert "several outputs" in surefit("report two.surefit flats.csv --target rent").stderr
    assert "output 2" in words()
    assert surefit("predict two.surefit flats.csv").stdout.startswith("prediction_1,prediction_2\n")


def test_a_single_row(surefit, flats):
    flats[:1].to_csv("one.csv", index=False)
    assert surefit.json("report flats.surefit one.csv")["rows_are"] == "unknown"
    assert not re.search(r"\bnan\b", page())


def test_a_long_file_is_sampled_and_its_page_stays_small(surefit, flats, monkeypatch):
    monkeypatch.setattr("surefit.cli.report.page.MOST_ROWS", 3000)
    pd.concat([flats] * 100).to_csv("long.csv", index=False)
    assert surefit.json("report flats.surefit long.csv")["rows"] == 3000
    assert "a random 3,000 of the 6,000 rows" in words()
    assert page().count("<circle") < MOST_DOTS + 500


def test_the_page_is_reproducible_and_names_no_folder(surefit, result):
    first = page()
    surefit("report flats.surefit new_flats.csv")
    assert page() == first


@pytest.mark.parametrize("output", ["flats.csv", "flats.surefit", "-", "nowhere/report.html"])
def test_a_bad_output_is_refused_and_nothing_is_lost(surefit, folder, output):
    before = {file: file.read_bytes() for file in folder.iterdir()}
    assert "-o" in surefit(f"report flats.surefit flats.csv -o {output}", code=2).stderr
    assert {file: file.read_bytes() for file in folder.iterdir()} == before
