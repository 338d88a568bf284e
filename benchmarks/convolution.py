"""Convolutional and dense gates: python -m benchmarks.convolution IMAGES. See README.md here."""

import sys
import time

import numpy as np
from sklearn.decomposition import PCA
from threadpoolctl import threadpool_limits

import surefit
from surefit.datasets import load_images

_ALPHAS = (3e-3, 1e-3, 3e-4, 1e-4, 3e-5)
_SHARED = {"tol": 1e-2, "warm_start": True, "random_state": 0}


def main(folder: str) -> None:
    data = load_images(folder)
    pixels, new = (x.reshape(len(x), -1) / 255 for x in (data.train_images, data.test_images))
    y, kept = data.train_labels, 5 * len(pixels) // 6
    targets, pca = np.eye(y.max() + 1)[y], PCA(128, random_state=0).fit(pixels)
    convolutional = surefit.ConvGatedRegressor(
        image_shape=data.train_images.shape[1:], pool_grid=6, **_SHARED
    )
    dense = surefit.GatedReLURegressor(gates=100, **_SHARED)
    print("| Gates | alpha | Test accuracy | Gap | Verified | CPU time, with tuning |")
    for name, model, X, unseen in (
        ("convolutional", convolutional, pixels, new),
        ("dense", dense, pca.transform(pixels), pca.transform(new)),
    ):
        start, scores = time.process_time(), {}
        for alpha in _ALPHAS:
            model.set_params(alpha=alpha).fit(X[:kept], targets[:kept])
            scores[alpha] = np.mean(model.predict(X[kept:]).argmax(axis=1) == y[kept:])
            print(name, scores, file=sys.stderr)
            if scores[alpha] < max(scores.values()):
                break
        model.set_params(alpha=max(scores, key=scores.get)).fit(X, targets)
        seconds = time.process_time() - start
        accuracy = np.mean(model.predict(unseen).argmax(axis=1) == data.test_labels)
        print(
            f"| {name} | {model.alpha:g} | {accuracy:.2%} | {model.certificate_.gap:.2%} "
            f"| {surefit.verify(model, X, targets).ok} | {seconds:.0f} s |",
            flush=True,
        )


if __name__ == "__main__":
    with threadpool_limits(1):
        main(sys.argv[1])
