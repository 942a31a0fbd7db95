"""Lines for a person to read, on standard error."""

import sys
import unicodedata

_UNPRINTABLE = ("Cc", "Cs", "Zl", "Zp")  # controls, undecodable bytes, line breaks


def printable(text: str) -> str:
    """One line that a terminal shows and does not obey, whatever a file is called."""
    return "".join(
        ascii(character)[1:-1] if unicodedata.category(character) in _UNPRINTABLE else character
        for character in text
    )


def tell(text: str) -> None:
    # One write, so that lines from two threads cannot mix.
    sys.stderr.write(f"denoise: {printable(text)}\n")
