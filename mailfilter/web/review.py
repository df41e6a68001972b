"""Review: one key for each of the messages that the model is least sure of."""

import threading

from ..service.review import Review
from ..service.site import Site
from .visit import Done, Page, Visit

_turn = threading.Lock()  # a review outlasts its request, and its site is for one thread at a time


def question(visit: Visit) -> Page:
    with _turn:
        review = visit.session.kept.get("review")
        if not review or visit["anew"] or not (review.question or review.answered):
            review = visit.session.kept["review"] = Review(Site(visit.site.config), 0, visit.source)
        return Page("review", {"question": review.question, "answered": len(review.answered)})


def answer(visit: Visit) -> Done:
    key = visit.choice("answer", "ham", "spam", "next", "undo")
    with _turn:
        review: Review | None = visit.session.kept.get("review")
        asked = review.question.record.id if review and review.question else ""
        if not review or asked != visit["id"] or not (review.answered if key == "undo" else asked):
            return Done("/review", problems=["that question was over; here is the present one"])
        if key == "next":
            review.skip()
            return Done("/review")
        if key == "undo":
            review.undo()
            assert review.question
            return Done("/review", "Taken back.", [("forgot", review.question.record.id)])
        review.answer(key)
    return Done("/review", changes=[(f"taught as {key}", asked)])
