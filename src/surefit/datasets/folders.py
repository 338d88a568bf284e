"""Folders of images, one subfolder a class."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from surefit.datasets.files import PathLike, name_some, visible_entries
from surefit.runtime.errors import InputError

# Any other file must be an image, so that a format we cannot read is never skipped in silence.
_NOTE_SUFFIXES = {".csv", ".json", ".md", ".txt", ".xml"}


def read_image_folder(
    path: PathLike, *, size: tuple[int, int] | None = None
) -> tuple[NDArray[np.uint8], NDArray[np.int64], tuple[str, ...]]:
    """Read a folder with one subfolder a class, as images, labels and class names.

    Classes and files come in the order of their names, and labels index the class names. Images
    are (n, height, width) if all are grey, and (n, height, width, 3) otherwise. They must share
    one size, unless `size=(height, width)` resizes them. Needs Pillow.
    """
    classes = list_classes(Path(path).expanduser())
    names = tuple(classes)
    return read_classes([classes], size), label_files(classes, names), names


def list_classes(folder: Path) -> dict[str, list[Path]]:
    """Return the image files of each class."""
    entries = visible_entries(folder)
    classes = {entry.name: _list_images(entry) for entry in entries if entry.is_dir()}
    if not classes:
        raise InputError(
            f"{folder} has no classes: expected one subfolder a class, found "
            f"{name_some(entries)}. Put each image in a subfolder named for its class."
        )
    return classes


def label_files(classes: dict[str, list[Path]], names: Sequence[str]) -> NDArray[np.int64]:
    labels = np.array([names.index(name) for name in classes], np.int64)
    return np.repeat(labels, [len(files) for files in classes.values()])


def read_classes(
    splits: Sequence[dict[str, list[Path]]], size: tuple[int, int] | None
) -> NDArray[np.uint8]:
    """Read all splits as one array, so that they agree in size and channels."""
    from surefit.datasets.pictures import read_pictures  # Late, since Pillow is an extra.

    files = [file for classes in splits for members in classes.values() for file in members]
    return read_pictures(files, size)


def _list_images(folder: Path) -> list[Path]:
    entries = visible_entries(folder)
    if nested := [entry for entry in entries if entry.is_dir()]:
        raise InputError(
            f"{folder} is not a class folder: expected images, found the folders "
            f"{name_some(nested)}. Give the folder just above the classes, or use load_images "
            "for one that holds train and test."
        )
    files = [entry for entry in entries if entry.suffix.lower() not in _NOTE_SUFFIXES]
    if not files:
        raise InputError(f"The class folder {folder} has no images. Add some, or remove it.")
    return files
