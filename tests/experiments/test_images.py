import numpy as np
from PIL import Image

from surefit.experiments import path_regularization
from surefit.experiments.path_regularization import images
from surefit.experiments.reproduce import reproduce


def write_stripes(folder, count, rng):
    """Stripes of either phase, which no linear model can tell apart."""
    for name in ("across", "down"):
        (folder / name).mkdir(parents=True)
        for index in range(count):
            stripes = np.tile((np.arange(2) + index) % 2, (2, 1)) * 200 + rng.integers(
                50, size=(2, 2)
            )
            pixels = stripes.T if name == "across" else stripes
            Image.fromarray(pixels.astype(np.uint8)).save(folder / name / f"{index}.png")


def test_settings_are_chosen_on_validation_images_and_beat_a_linear_model(tmp_path, monkeypatch):
    rng = np.random.default_rng(0)
    write_stripes(tmp_path / "stripes/train", 24, rng)
    write_stripes(tmp_path / "stripes/test", 10, rng)
    monkeypatch.setattr(path_regularization, "EXPERIMENTS", (images.EXPERIMENT,))
    arguments = {"quick": True, "data": tmp_path / "stripes", "n_workers": 1}
    outcome = reproduce(["path-regularization"], tmp_path / "out", **arguments)
    assert outcome.claims[0]["measured"] > 0.2
    table = outcome.files[0].read_text()
    assert (table.count(",validation,"), table.count(",test,")) == (18, 18)
