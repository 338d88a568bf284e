"""Image data read from your own files, and generated data. Nothing here downloads."""

from surefit.datasets.benign import make_benign
from surefit.datasets.cifar import read_cifar
from surefit.datasets.circle import make_alternating_circle
from surefit.datasets.cube import make_cube, make_parity
from surefit.datasets.folders import read_image_folder
from surefit.datasets.hierarchical import make_hierarchical
from surefit.datasets.idx import read_idx
from surefit.datasets.layouts import load_images
from surefit.datasets.spiked import make_spiked
from surefit.datasets.spirals import make_spirals

__all__ = [
    "load_images",
    "make_alternating_circle",
    "make_benign",
    "make_cube",
    "make_hierarchical",
    "make_parity",
    "make_spiked",
    "make_spirals",
    "read_cifar",
    "read_idx",
    "read_image_folder",
]
