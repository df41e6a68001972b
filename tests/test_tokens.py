"""The vectorised tokenizers against their plain reference."""

from itertools import pairwise

import pytest
import reference_tokenizer as reference
from hypothesis import example, given, settings
from hypothesis import strategies as st

from mailfilter.bayes.settings import Settings
from mailfilter.bayes.tokenizers import RichTokenizer, WordTokenizer

PIECES = [
    "a", "the", "THE", "Straße", "viagra", "7", "2027", "x9", "!", "$", ":", " ", " ", "\n", "\x01",
    "中", "文", "的", "๓", "한", "é", "e\u0301", "\u200b", "ﬁ", "&nbsp;", "\U00020001", "\ud800",
]  # fmt: skip
TEXTS = st.text() | st.lists(st.sampled_from(PIECES), max_size=40).map("".join)
VOCABULARY = {"min_length": 2, "stop_words": ("12", "the", "中文的", "的")}
TOKENIZERS = [
    (RichTokenizer, reference.Rich, Settings()),
    (RichTokenizer, reference.Rich, Settings(**VOCABULARY)),
    (WordTokenizer, reference.Words, Settings(method="multinomial", count="bag")),
    (WordTokenizer, reference.Words, Settings(method="bernoulli", **VOCABULARY)),
]


@pytest.mark.parametrize(("kind", "plain", "options"), TOKENIZERS)
@settings(max_examples=200)
@given(st.lists(st.tuples(TEXTS, TEXTS), min_size=1, max_size=4))
@example([(" ".join(f"w{n}" for n in range(200)) + "1" * 300, "from: A <a@b>\nto: c")])
def test_each_document_of_a_batch_gets_the_reference_tokens(kind, plain, options, documents):
    tokenizer = kind(options)
    tokens = tokenizer.tokenize(documents)
    pairs = list(zip(tokens.slots.tolist(), tokens.stretches.tolist(), strict=True))
    sections = [pairs[start:end] for start, end in pairwise(tokens.bounds)]
    for at, document in enumerate(documents):
        text, header = plain(options).tokenize(*document)
        assert sections[2 * at : 2 * at + 2] == [text, header]
        assert {slot for slot, _ in text + header} <= set(tokenizer.spell(document))
