"""The cells of a row as other runtimes get them: numbers, texts and any group id."""

from collections import Counter

from dpplc.errors import Error
from dpplc.export.lookup import lookup_of
from dpplc.features.notation import markers
from dpplc.features.table import as_text, quoted
from dpplc.predictor.predictor import Predictor


class Inputs:
    """``places`` has each column's position among the numbers, or among the texts."""

    def __init__(self, model: Predictor) -> None:
        encoding = model.encoding
        self.numbers = [source for source in encoding.inputs if source.kind != "category"]
        self.texts = [source for source in encoding.inputs if source.kind == "category"]
        self.number_names = [source.name for source in self.numbers]
        self.text_names = [source.name for source in self.texts]
        self.places = {s.name: k for own in (self.numbers, self.texts) for k, s in enumerate(own)}
        self.missing_words = words = encoding.missing_words or ()
        self.markers = markers(frozenset(words))  # the numbers that mean a gap
        # By text: the level, or the gap, that its other spellings stand for.
        self.spellings = list(map(encoding.spellings, self.texts))
        folds = bool(words) and "keep_case" not in dict(encoding.stated)
        self.lookups = {
            source.name: lookup_of(source.levels, others, words and ("", *words), folds=folds)
            for source, others in zip(self.texts, self.spellings, strict=True)
        }
        self.group_column = encoding.group_column
        self.groups = list(map(as_text, model.group_ids or ()))
        for text, count in Counter(self.groups).most_common(1):
            if count > 1:
                raise Error(
                    f"An export knows groups by their text, but {count} ids are spelled "
                    f"{quoted(text)}. Fit with ids of one type."
                )
        self.group_lookup = lookup_of(self.groups)


def without_nul(text: str, format_name: str) -> str:
    """Return text that a format whose strings end at NUL can hold."""
    if "\0" in text:
        raise Error(f"{format_name} cannot hold the NUL character in {quoted(text)}. Rename it.")
    return text
