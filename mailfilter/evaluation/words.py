"""Which words tell the labels apart. The model keeps only hashes, so they are read back from the
lessons' text."""

from collections import Counter
from collections.abc import Callable, Iterable
from itertools import islice, tee
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from ..bayes.counts import Ints
from ..bayes.model import Model
from ..bayes.tokenizers import WordTokenizer
from ..bayes.tokens import SLOTS
from ..mail.excerpt import Excerpt


class Word(NamedTuple):
    word: str
    strength: float
    messages: dict[str, int]  # how many of each label hold it


class Vocabulary:
    def __init__(self, model: Model, lessons: Callable[[], Iterable[tuple[str, Excerpt]]]) -> None:
        """`lessons` gives labels and excerpts, and is called again to spell the chosen words."""
        self._model, self._lessons = model, lessons
        # Whole words only. They have the same slots under every method.
        self._tokenizer = WordTokenizer(replace(model.settings, method="multinomial", count="set"))
        self.sizes: Counter[str] = Counter()
        self._messages: dict[str, Ints] = {}
        labelled, texts = tee(lessons())
        tokens = self._tokenizer.each((excerpt.text, "") for _, excerpt in texts)
        for (label, _), own in zip(labelled, tokens, strict=True):
            if label not in self._messages:
                self._messages[label] = np.zeros(SLOTS, np.int32)
            self._messages[label][own.slots] += 1
            self.sizes[label] += 1

    def lookup(self, word: str) -> list[Word]:
        """The tokens of a word: several, if the tokenizer cuts it apart."""
        spelled = self._tokenizer.words([(word, "")], np.ones(SLOTS, np.bool_))
        return [self._word(text, 0, slot) for slot, text in spelled.items()]

    def telling(self, count: int) -> dict[str, list[Word]]:
        """For each label, the words that it holds most often beyond the other labels."""
        if not self.sizes:
            return {}
        total = sum(self._messages.values(), np.zeros(SLOTS, np.int32))
        slots = np.flatnonzero(total).astype(np.uint32)
        if (known := self._model.known(slots)) is not None:
            slots = slots[known]
        candidates: dict[str, dict[int, float]] = {}
        wanted = np.zeros(SLOTS, np.bool_)
        for label, size in sorted(self.sizes.items()):
            held = self._messages[label][slots]
            here = (held + 0.5) / (size + 1)
            elsewhere = (total[slots] - held + 0.5) / (self.sizes.total() - size + 1)
            # The root keeps a word that is merely common from beating one that is telling.
            strength = np.sqrt(here) * np.log(here / elsewhere) * (held > 0)
            best = np.argsort(-strength, kind="stable")[:count]
            best = best[strength[best] > 0]
            candidates[label] = dict(
                zip(slots[best].tolist(), strength[best].tolist(), strict=True)
            )
            wanted[slots[best]] = True

        spelled: dict[int, str] = {}
        texts = ((excerpt.text, "") for _, excerpt in self._lessons())
        missing = int(wanted.sum())
        while len(spelled) < missing and (batch := list(islice(texts, 100))):
            found = self._tokenizer.words(batch, wanted)
            wanted[list(found)] = False
            spelled |= found
        return {
            label: [self._word(spelled[s], x, s) for s, x in best.items() if s in spelled]
            for label, best in candidates.items()
        }

    def _word(self, word: str, strength: float, slot: int) -> Word:
        return Word(word, strength, {x: int(self._messages[x][slot]) for x in sorted(self.sizes)})
