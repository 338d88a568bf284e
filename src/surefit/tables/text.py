"""From bytes to clean text."""

import re
import unicodedata
from collections.abc import Iterator

import charset_normalizer

from surefit.runtime.errors import InputError
from surefit.tables.formats import SAVE_AS
from surefit.tables.notes import Notes

# The library stops at sound UTF-8 only once it has tried ASCII. Otherwise cp1252 can outscore it.
_ENCODINGS = ["ascii", "utf_8", "utf_16", "utf_16_le", "utf_16_be", "cp1252"]
# Ordering a run of accents takes quadratic time. Pieces end before ASCII, where that is near.
_PIECE = re.compile(r".{1,200}[^\x00-\x7f]{0,400}", re.DOTALL)


def decode(data: bytes, encoding: str | None, notes: Notes) -> tuple[str, str]:
    """The text, and the name of its encoding."""
    if encoding is not None:
        try:
            return data.decode(encoding), encoding
        except (LookupError, ValueError) as error:
            raise undecodable(error) from None
    match = charset_normalizer.from_bytes(data, cp_isolation=_ENCODINGS).best()
    if match is None:
        raise InputError(
            "The file is binary, or text in an encoding that was not recognised. "
            f"{SAVE_AS} Or give its --encoding, such as cp1252, cp1251 or utf-16-le."
        )
    if not match.encoding.startswith(("utf", "ascii")):
        notes.on_file(
            f"The file is not Unicode and was read as {match.encoding}. "
            "If its letters look wrong, give its --encoding."
        )
    return str(match), match.encoding


def undecodable(error: Exception) -> InputError:
    return InputError(
        f"The file cannot be decoded ({error}). Give another --encoding, such as utf-8."
    )


def clean_lines(text: str, notes: Notes) -> str:
    """A whole file's text, with every line ended by a line feed."""
    start = text[: 2**12]
    if len(re.findall(r"[\x00-\x08]", start)) > 1 + len(start) / 50:
        raise InputError(f"The file is binary, not text. {SAVE_AS} Or give its --encoding.")
    text = clean(text, notes)
    return text if text.endswith("\n") else text + "\n"


def clean(text: str, notes: Notes) -> str:
    """One spelling for line ends and accents, so that equal cells match across files."""
    if "\0" in text:
        notes.on_file("NUL characters were removed.")
    # Files that were joined end to end have byte-order marks in the middle.
    for old, new in ("\0", ""), ("\ufeff", ""), ("\r\n", "\n"), ("\r", "\n"):
        if old[0] in text:
            text = text.replace(old, new)
    if unicodedata.is_normalized("NFC", text):
        return text
    return _PIECE.sub(lambda piece: unicodedata.normalize("NFC", piece[0]), text)


def lines_of(text: str, start: int = 0) -> Iterator[str]:
    """The lines of `clean_lines`, one at a time and with their ends."""
    while end := text.find("\n", start) + 1:
        yield text[start:end]
        start = end
