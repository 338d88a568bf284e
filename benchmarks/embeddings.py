"""Frozen embeddings for `benchmarks.heads`: python -m benchmarks.embeddings SOURCE OUT.npz."""

import argparse
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from torch.nn import functional as F

from surefit.datasets import load_images

_MOST_ROWS, _BATCH, _PIXELS = 10_000, 100, 112
# ImageNet's, by channel.
_MEAN, _SPREAD = torch.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])[:, :, None, None]


def embed_images(images: NDArray) -> Iterator[torch.Tensor]:
    """ResNet-18 up to its last pooling, from the weights alone: timm would need torchvision."""
    from huggingface_hub import hf_hub_download
    from safetensors.torch import load_file

    w = load_file(hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors"))

    def layer(x: torch.Tensor, conv: str, norm: str, stride: int = 1) -> torch.Tensor:
        x = F.conv2d(x, filters := w[f"{conv}.weight"], None, stride, filters.shape[-1] // 2)
        parts = "running_mean", "running_var", "weight", "bias"
        return F.batch_norm(x, *(w[f"{norm}.{part}"] for part in parts))

    for batch in torch.from_numpy(images).split(_BATCH):
        x = batch.reshape(*batch.shape[:3], -1).permute(0, 3, 1, 2) / 255
        x = (F.interpolate(x, _PIXELS, mode="bilinear") - _MEAN) / _SPREAD
        x = x.contiguous(memory_format=torch.channels_last)
        x = F.max_pool2d(layer(x, "conv1", "bn1", 2).relu_(), 3, 2, 1)
        for at in (f"layer{stage}.{block}." for stage in range(1, 5) for block in range(2)):
            halves = f"{at}downsample.0.weight" in w
            inner = layer(x, at + "conv1", at + "bn1", 1 + halves).relu_()
            x = layer(x, at + "downsample.0", at + "downsample.1", 2) if halves else x
            x = (x + layer(inner, at + "conv2", at + "bn2")).relu_()
        yield x.mean(dim=(2, 3))


def embed_texts(texts: list[str]) -> Iterator[torch.Tensor]:
    from transformers import AutoModel, AutoTokenizer

    name = "sentence-transformers/all-MiniLM-L6-v2"
    tokenizer, model = AutoTokenizer.from_pretrained(name), AutoModel.from_pretrained(name).eval()
    for start in range(0, len(texts), _BATCH):
        batch = texts[start : start + _BATCH]
        tokens = tokenizer(batch, padding=True, truncation=True, max_length=64, return_tensors="pt")
        states = model(**tokens).last_hidden_state * tokens["attention_mask"][:, :, None]
        yield F.normalize(states.sum(dim=1))


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.embeddings", description=__doc__)
    parser.add_argument("source", type=Path, help="images, or a CSV file of text and category")
    parser.add_argument("out", type=Path)
    options = parser.parse_args()
    if options.source.is_dir():
        data = load_images(options.source)
        kept = np.random.default_rng(0).permutation(len(data.train_labels))[:_MOST_ROWS]
        parts, y = embed_images(data.train_images[kept]), data.train_labels[kept]
    else:
        table = pd.read_csv(options.source).sample(frac=1, random_state=0)[:_MOST_ROWS]
        parts, y = embed_texts(table.text.tolist()), pd.factorize(table.category)[0]
    with torch.no_grad():
        np.savez(options.out, X=torch.cat(list(parts)).numpy(), y=y)


if __name__ == "__main__":
    main()
