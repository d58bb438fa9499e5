"""When two spellings are one label, group id or category: in training, and against a model's."""

import re
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from dpplc.errors import Error
from dpplc.features.notation import TRUTHS, parse_number, setting
from dpplc.features.table import as_text, fold, listed
from dpplc.threads import cached_property

# Spellings are strays if all together have at most this share of the rows of the commonest.
_STRAY_SHARE = 0.25
_SHORT_WORDS = {"", "y", "n", "no", "ja", "si", "sí", "ok", "да"}
PADDED = re.compile(r"^0\d+$", re.MULTILINE)
_WHOLE = re.compile(r"([-+]?)0*([0-9]+)(?:[.,]0+)?")


def fold_strays(texts: Sequence[str], counts: np.ndarray, what: str = "") -> list[str]:
    """Each text, or the common one that it is but for letter case or spacing.

    Only a word's rare spellings are strays: in a code such as ``Aa``, letter case may be meant.
    Others stay apart, which loses nothing in a feature. In ``what``, any doubt is refused.
    """
    alike: dict[str, list[int]] = {}
    for code, text in enumerate(texts):
        alike.setdefault(fold(text), []).append(code)
    read = list(texts)
    for codes in (codes for codes in alike.values() if len(codes) > 1):
        common, *strays = sorted(codes, key=lambda code: -counts[code])
        spellings = [texts[code] for code in codes]
        is_rare = counts[strays].sum() <= _STRAY_SHARE * counts[common]
        is_word = len({"".join(t.split()) for t in spellings}) == 1 or all(map(_is_word, spellings))
        if is_rare and is_word:
            for code in strays:
                read[code] = texts[common]
        elif what and (is_rare or is_word):
            raise Error(
                f"{what}: {listed(spellings)} may be one value. Spell it one way, or keep them "
                f"apart with {setting('keep_case')}."
            )
    return read


def _is_word(text: str) -> bool:
    """Whether text is in lower, upper or title case, and is no code of a letter or two."""
    parts, letters = re.findall(r"[^\W\d_]+", text), re.sub(r"[\W\d_]", "", fold(text))
    is_cased = all(part[1:] == part[1:].lower() or part == part.upper() for part in parts)
    return is_cased and (letters in _SHORT_WORDS or (len(letters) > 2 and len(set(letters)) > 1))


@dataclass(frozen=True)
class KnownTexts:
    """A model's labels, ids or categories, as text."""

    texts: Collection[str]

    def match(self, text: str, loose: bool) -> str:
        """The text, or the known one that it stands for.

        That is the same value from another type, as 1 is for 001 or True, or if ``loose`` the same
        but for letter case and spacing. Neither holds where it would make two known texts one.
        """
        match = text if text in self.texts else self._same_value(text)
        return (loose and self._folded.get(fold(text))) or text if match is None else match

    def _same_value(self, text: str) -> str | None:
        if (value := plain_value(text))[:1].isalpha():
            return None
        match = self.by_value.get(value)
        # 01 and 001 are two codes, since a type would have written one of them plainly.
        return None if match and PADDED.match(text) and PADDED.match(match) else match

    @cached_property
    def by_value(self) -> dict[str, str | None]:
        values = _by_key(self.texts, plain_value)
        return {} if None in values.values() else values

    @cached_property
    def _folded(self) -> dict[str, str | None]:
        return _by_key(self.texts, fold)


def _by_key(known: Iterable[str], key: Callable[[str], str]) -> dict[str, str | None]:
    """The known text with each key, or None if there are several."""
    found: dict[str, str | None] = {}
    for text in known:
        own = key(text)
        found[own] = None if own in found else text
    return found


def plain_value(text: str) -> str:
    """The plain spelling of a number or a truth, with every digit of a whole number."""
    if text.lower() in TRUTHS:
        return str(int(TRUTHS[text.lower()]))
    if text[:1].isalpha():
        return text
    if whole := _WHOLE.fullmatch(text.strip()):
        return whole[2] if whole[1] != "-" or whole[2] == "0" else f"-{whole[2]}"
    number = parse_number(text, ".")
    number = parse_number(text, ",") if number is None else number
    return text if number is None else as_text(number)
