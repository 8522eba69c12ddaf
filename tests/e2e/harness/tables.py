"""What every table that perfctl prints must be like."""

import unicodedata


def width(line):
    return sum(0 if unicodedata.combining(letter)
               else 2 if unicodedata.east_asian_width(letter) in "WF" else 1 for letter in line)


def assert_presentable(text):
    assert text
    for line in text.split("\n"):
        assert width(line) <= 100 and line == line.rstrip(), line
        assert not any(unicodedata.category(letter) in ("Cc", "Cf") for letter in line), repr(line)
