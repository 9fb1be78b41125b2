"""Fuzzy matching of names, word by word: edit distance, weighted by inverse document frequency."""

import re
import unicodedata
from bisect import bisect_left
from collections.abc import Callable, Sequence

import numpy as np
from anyascii import anyascii
from rapidfuzz import process
from rapidfuzz.distance import OSA, LCSseq, Prefix

from geoengine.jit import Floats, Ints
from geoengine.network.ragged import firsts

EXACT = 0.98  # from here up, two names differ only in case, accents, spacing or script

_IDEOGRAPH = "\u3400-\u9fff"
_NOT_ASCII = re.compile(f"[^\\0-\\x7f{_IDEOGRAPH}]+")
_WORD = re.compile(f"([0-9]+)(?:(?:st|nd|rd|th)\\b)?|([a-z]+|[{_IDEOGRAPH}])")
_ORDINALS = "first second third fourth fifth sixth seventh eighth ninth tenth eleventh twelfth"
_NUMERALS = {word: str(number) for number, word in enumerate(_ORDINALS.split(), 1)}
_COMMON_WEIGHT = 1.5  # even a word that is in every name counts this much


def words(text: str) -> list[str]:
    """Return a text's words in plain lower-case letters. Each ideograph is a word.

    >>> words("W 42nd Straße, Café d'Été")
    ['w', '42', 'strasse', 'cafe', 'dete']
    """
    if not text.isascii():
        text = _NOT_ASCII.sub(lambda found: anyascii(found[0]), unicodedata.normalize("NFKC", text))
    found = _WORD.findall(text.lower().replace("'", ""))
    return [number or _NUMERALS.get(word, word) for number, word in found]


def compact(text: str) -> str:
    """Return a text's words run together, with ideographs spelt out."""
    return anyascii("".join(words(text))).lower()


class NameMatcher:
    """Scores a typed text against each of many names."""

    def __init__(self, names: Sequence[str]) -> None:
        vocabulary: dict[str, int] = {}
        split = [words(name) or [""] for name in names]
        self._word = np.array(
            [vocabulary.setdefault(word, len(vocabulary)) for each in split for word in each], int
        )
        self._first = firsts(np.array([*map(len, split)], int))[:-1]
        self._vocabulary = list(vocabulary)
        self._length = np.array([*map(len, vocabulary)])
        self._last_letter = np.array([word[-1:] for word in vocabulary])
        self._weight = np.log(len(names) / np.bincount(self._word).clip(1)).clip(0) + _COMMON_WEIGHT
        self._joined = ["".join(each) for each in split]
        spelt = np.array([anyascii(each).lower() for each in self._joined], np.dtypes.StringDType())
        self._spelt_order = np.argsort(spelt)
        self._spelt = spelt[self._spelt_order].tolist()

    def scores(self, text: str) -> Floats:
        """Return how well each name fits, from 0 to 1."""
        typed = words(text)
        if not typed or not self._joined:
            return np.zeros(len(self._joined))
        scores = self._by_words(typed)
        # Spaces are often put in or left out, and ideographs typed as they sound.
        joined = "".join(typed)
        spelt = anyascii(joined).lower()
        for at in range(bisect_left(self._spelt, spelt), bisect_left(self._spelt, spelt + "~")):
            name, share = self._spelt_order[at], len(spelt) / len(self._spelt[at])
            if share == 1:
                scores[name] = 1.0 if self._joined[name] == joined else EXACT
            elif not joined[-1].isdigit() and joined.isascii():
                scores[name] = max(scores[name], 0.6 + 0.33 * share)
        return scores

    def _by_words(self, typed: list[str]) -> Floats:
        """Multiply how much of the text a name holds by how much of the name the text holds."""
        similarity = np.array([self._similarity(word) for word in typed])
        weight = self._weight[similarity.argmax(axis=1)]
        weight[similarity.max(axis=1) == 0] = self._weight.max()
        in_name = np.maximum.reduceat(similarity[:, self._word], self._first, axis=1)
        held = weight @ in_name / weight.sum()
        is_typed = similarity.max(axis=0) > 0
        covered, whole = (
            np.add.reduceat(each[self._word], self._first)
            for each in (self._weight * is_typed, self._weight)
        )
        return 0.97 * held * (0.7 + 0.3 * covered / whole)

    def _similarity(self, word: str) -> Floats:
        """Return how like a word each of the vocabulary is. Numbers and ideographs never slip."""

        def measure(scorer: Callable[..., int]) -> Ints:
            return process.cdist([word], self._vocabulary, scorer=scorer)[0].astype(np.int64)

        size, edits = len(word), measure(OSA.distance)
        if not (word.isalpha() and word.isascii()):
            return (edits == 0).astype(np.float64)
        most_edits = 0 if size < 3 else 1 if size < 8 else 2
        similarity = np.where(edits <= most_edits, 1 - 0.6 * edits / size, 0)
        shared_start = measure(Prefix.similarity)
        is_start = shared_start == size
        similarity[is_start] = np.maximum(similarity, 0.88 + 0.08 * size / self._length.clip(1))[
            is_start
        ]
        if size >= 5:  # a slip in a word that is still being typed
            alike = np.flatnonzero((shared_start > 0) & (self._length > size))
            for length in (size - 1, size, size + 1):
                starts = [self._vocabulary[each][:length] for each in alike.tolist()]
                near = alike[process.cdist([word], starts, scorer=OSA.distance)[0] <= 1]
                similarity[near] = np.maximum(similarity[near], 0.7)
        if 2 <= size <= 4:  # as in Rd, Blvd and Sta
            is_contraction = (measure(LCSseq.similarity) == size) & (shared_start > 0)
            is_contraction &= self._last_letter == word[-1]
            similarity = np.maximum(similarity, 0.88 * is_contraction)
        return similarity
