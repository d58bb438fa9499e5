"""How an export finds the level, or the group, that a text stands for.

The model matches a text whatever its letter case and spacing, and a number however it is written.
An export looks for the text itself, and then for its key, which each runtime can work out.
"""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from dpplc.features.spellings import PADDED, KnownTexts, plain_value
from dpplc.features.table import fold

BLANKS = " \t\r\n\u00a0"

_NUMBER = re.compile(r"-?[0-9]+(\.[0-9]+)?")
_DECIMAL = re.compile(r"[-0-9]*\.[0-9]*")
_DAY = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}")
_TRUTHS = {"0": ("false", "False", "FALSE"), "1": ("true", "True", "TRUE")}


@dataclass(frozen=True)
class Lookup:
    """The codes of texts and of keys. A code is a level's position, or ``n_levels`` for a gap.

    The key of a text that ``folds`` has single spaces, none at its ends, and no ASCII capitals.
    Then ``trims`` makes 2.5 of 2.50 and 2 of 2.0, and ``unpads`` makes 7 of 007. The ``shared``
    keys could be of several levels, so they find none.
    """

    n_levels: int
    folds: bool
    trims: bool
    unpads: bool
    texts: dict[str, int] = field(default_factory=dict)
    keys: dict[str, int] = field(default_factory=dict)
    shared: frozenset[str] = frozenset()

    def key(self, text: str) -> str:
        if self.folds:
            spaced = " ".join(filter(None, re.split(f"[{BLANKS}]", text)))
            text = re.sub("[A-Z]+", lambda capitals: capitals[0].lower(), spaced)
        if self.trims and _DECIMAL.fullmatch(text):
            return text.rstrip("0").rstrip(".")
        return text.lstrip("0") or "0" if self.unpads and re.fullmatch("[0-9]+", text) else text


def lookup_of(
    levels: Sequence[str],
    others: Mapping[str, str | None] | None = None,
    gaps: Collection[str] = (),
    *,
    folds: bool = False,
) -> Lookup:
    """The lookup of these levels, given what ``others`` stand for, and the words for a gap."""
    codes = {level: code for code, level in enumerate((*levels, None))}
    texts = {level: codes[level] for level in levels}
    texts |= {text: codes[level] for text, level in (others or {}).items()}
    # Two spellings of one value, as 1.1 and 1.10, show that the digits are a code.
    trims = any(map(_NUMBER.fullmatch, KnownTexts(levels).by_value))
    widths = {len(level) for level in levels if PADDED.fullmatch(level)}
    rule = Lookup(len(levels), folds, trims, trims and not widths)
    claims: dict[str, set[int]] = defaultdict(set)
    for text, code in texts.items():
        for form in _forms(text, rule, widths) if code < len(levels) else ():
            claims[rule.key(form)].add(code)
    keys = {key: min(own) for key, own in claims.items() if len(own) == 1}
    keys = {rule.key(word): len(levels) for word in gaps if rule.key(word) not in claims} | keys
    return replace(rule, texts=texts, keys=keys, shared=frozenset(claims.keys() - keys.keys()))


def _forms(text: str, rule: Lookup, widths: set[int]) -> Iterator[str]:
    """The spellings of a level whose keys may differ. Runtimes differ in what they can lower."""
    yield text
    if rule.folds:
        yield from (fold(text), text.lower(), text.upper(), text.title(), text.capitalize())
    if rule.trims:
        yield (value := plain_value(text))
        yield from _TRUTHS.get(value, ())
        yield from (text.zfill(width) for width in widths if text == value and text.isdigit())
    elif text == plain_value(text) and text.lstrip("-").isdigit():
        yield f"{text}.0"  # as a database spells a float
    if _DAY.fullmatch(text):
        yield f"{text} 00:00:00"
