"""A whole image data set, from a folder in one of the usual layouts."""

import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from surefit.datasets.cifar import USE_BINARY, read_cifar
from surefit.datasets.files import PathLike, name_some, visible_entries
from surefit.datasets.folders import label_files, list_classes, read_classes
from surefit.datasets.idx import read_idx
from surefit.runtime.errors import InputError

# The parts of each layout: the usual name, and a pattern for the names that are taken.
_LAYOUTS = {
    "IDX": {
        "train-images-idx3-ubyte": r"train-images[-.]idx3-ubyte(\.gz)?",
        "train-labels-idx1-ubyte": r"train-labels[-.]idx1-ubyte(\.gz)?",
        "t10k-images-idx3-ubyte": r"t10k-images[-.]idx3-ubyte(\.gz)?",
        "t10k-labels-idx1-ubyte": r"t10k-labels[-.]idx1-ubyte(\.gz)?",
    },
    "CIFAR-10": {"data_batch_*.bin": r"data_batch_\d+\.bin", "test_batch.bin": r"test_batch\.bin"},
    "CIFAR-100": {"train.bin": r"train\.bin", "test.bin": r"test\.bin"},
    "class folder": {"train/": "train/", "test/": "test/"},
}
_PICKLED_CIFAR = ({"data_batch_1"}, {"train", "test", "meta"})


@dataclass(frozen=True, eq=False, repr=False)
class ImageData:
    """The result of `load_images`.

    Attributes
    ----------
    train_images, test_images : ndarray of uint8
        Of shape (n, height, width) or (n, height, width, 3).
    train_labels, test_labels : ndarray of int
        Positions in `class_names`.
    class_names : tuple of str
        One for each class.
    """

    train_images: NDArray[np.uint8]
    train_labels: NDArray[np.int64]
    test_images: NDArray[np.uint8]
    test_labels: NDArray[np.int64]
    class_names: tuple[str, ...]

    def __repr__(self) -> str:
        return (
            f"<ImageData: {len(self.train_images):,} train and {len(self.test_images):,} test "
            f"images of shape {self.train_images.shape[1:]}, {len(self.class_names)} classes>"
        )


def load_images(path: PathLike, *, size: tuple[int, int] | None = None) -> ImageData:
    """Read a folder of MNIST-style IDX files, of CIFAR's binary batches, or of train/ and test/.

    Parameters
    ----------
    path : str or path
        The folder.
    size : (height, width), optional
        Resizes the images. It is for train/ and test/ folders only.

    Returns
    -------
    ImageData
        The training and the test images, with their labels.
    """
    folder = Path(path).expanduser()
    layout, parts = _find_layout(folder)
    if layout == "class folder":
        return _load_folders(parts[0][0], parts[1][0], size)
    if size is not None:
        raise InputError(f"size resizes image files, and {folder} holds {layout} files. Omit it.")
    if layout == "IDX":
        # Where a file lies beside its gzipped copy, the plain one is first, and quicker.
        return _load_idx(*(part[0] for part in parts))
    if layout == "CIFAR-10":
        return _load_cifar(parts[0], parts[1], folder / "batches.meta.txt", 10)
    return _load_cifar(parts[0], parts[1], folder / "fine_label_names.txt", 100)


def _find_layout(folder: Path) -> tuple[str, list[list[Path]]]:
    """Return the layout's name, and the entries that match each of its parts."""
    entries = visible_entries(folder)
    # Shorter names first, so that batch 10 comes after batch 9.
    names = {
        entry.name + "/" * entry.is_dir(): entry
        for entry in sorted(entries, key=lambda entry: len(entry.name))
    }
    found = {
        layout: {
            part: [entry for name, entry in names.items() if re.fullmatch(pattern, name)]
            for part, pattern in parts.items()
        }
        for layout, parts in _LAYOUTS.items()
    }
    whole = [layout for layout, parts in found.items() if all(parts.values())]
    if len(whole) == 1:
        return whole[0], list(found[whole[0]].values())
    if whole:
        raise InputError(
            f"{folder} holds more than one data set, in the {' and '.join(whole)} layouts. "
            "Give each a folder of its own."
        )
    if any(pickles <= names.keys() for pickles in _PICKLED_CIFAR):
        raise InputError(f"{folder} holds CIFAR's Python version. {USE_BINARY}")
    for layout, parts in found.items():
        if any(parts.values()):
            missing = ", ".join(part for part, matches in parts.items() if not matches)
            raise InputError(
                f"{folder} is incomplete: the {layout} layout also needs {missing}. Add what is "
                "missing, or read one part with read_idx, read_cifar or read_image_folder."
            )
    raise InputError(
        f"{folder} is not an image data set: expected four IDX files such as "
        "train-images-idx3-ubyte, or data_batch_*.bin and test_batch.bin, or train/ and test/ "
        f"folders; found {name_some(entries)}. Give the folder that holds them, unpacked."
    )


def _load_folders(train: Path, test: Path, size: tuple[int, int] | None) -> ImageData:
    train_classes, test_classes = list_classes(train), list_classes(test)
    if unknown := [test / name for name in test_classes if name not in train_classes]:
        raise InputError(
            f"{test} has classes that {train} lacks: {name_some(unknown)}. "
            "Give the class folders the same names in both."
        )
    names = tuple(train_classes)
    labels = label_files(train_classes, names)
    images = read_classes([train_classes, test_classes], size)
    n = len(labels)
    return ImageData(images[:n], labels, images[n:], label_files(test_classes, names), names)


def _load_idx(
    train_images: Path, train_labels: Path, test_images: Path, test_labels: Path
) -> ImageData:
    X, y = _read_idx_pair(train_images, train_labels)
    X_test, y_test = _read_idx_pair(test_images, test_labels)
    if X.shape[1:] != X_test.shape[1:]:
        raise InputError(
            f"{train_images} has images of shape {X.shape[1:]}, and {test_images} of shape "
            f"{X_test.shape[1:]}. Take all four files from one data set."
        )
    n_classes = 1 + max(y.max(initial=-1), y_test.max(initial=-1))
    return ImageData(X, y, X_test, y_test, _numbered(n_classes))


def _read_idx_pair(
    images_file: Path, labels_file: Path
) -> tuple[NDArray[np.uint8], NDArray[np.int64]]:
    images, labels = _read_bytes(images_file, rank=3), _read_bytes(labels_file, rank=1)
    if len(images) != len(labels):
        raise InputError(
            f"{images_file} has {len(images):,} images, and {labels_file} has {len(labels):,} "
            "labels. Take all four files from one data set."
        )
    return images, labels.astype(np.int64)


def _read_bytes(file: Path, *, rank: int) -> NDArray[np.uint8]:
    values = read_idx(file)
    if values.dtype != np.uint8 or values.ndim != rank:
        raise InputError(
            f"{file} is not what its name says: expected {rank}-dimensional uint8, found "
            f"{values.dtype} of shape {values.shape}. Check the name, or use read_idx."
        )
    return values


def _load_cifar(train: list[Path], test: list[Path], names_file: Path, n_classes: int) -> ImageData:
    names = _numbered(n_classes)
    if names_file.exists():
        lines = names_file.read_text("utf-8-sig", errors="replace").splitlines()
        names = tuple(line.strip() for line in lines if line.strip())
    if len(names) != n_classes:
        raise InputError(
            f"{names_file} is damaged: expected {n_classes} class names, one a line, found "
            f"{len(names)}. Copy it again, or remove it to number the classes."
        )
    return ImageData(
        *read_cifar(train, n_classes=n_classes), *read_cifar(test, n_classes=n_classes), names
    )


def _numbered(n_classes: int) -> tuple[str, ...]:
    return tuple(map(str, range(n_classes)))
