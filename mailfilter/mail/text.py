"""How much of a message's text the model reads."""

from ..bayes.folding import fold

# In characters. The end of a long text is read too: that is where footers and links are, and
# where spam ends up when it is padded in front.
FRONT, BACK = 2000, 600


def shorten(text: str) -> str:
    """The front and the back. Spaces and invisible marks take nothing from the budget."""
    if len(text) <= FRONT + BACK and len(folded := fold(text)) <= FRONT + BACK:
        return folded.strip()
    ahead, behind = FRONT * 9 // 8, BACK * 5 // 4
    while ahead + behind < len(text):
        front, back = squeeze(text[:ahead]), squeeze(text[-behind:])
        if len(front) > FRONT + 10 and len(back) > BACK + 10:
            return f"{front[:FRONT]}\n{back[-BACK:]}"
        ahead *= 2 if len(front) <= FRONT + 10 else 1
        behind *= 2 if len(back) <= BACK + 10 else 1
    text = squeeze(text)
    return text if len(text) <= FRONT + BACK else f"{text[:FRONT]}\n{text[-BACK:]}"


def squeeze(text: str) -> str:
    return " ".join(fold(text).split())
