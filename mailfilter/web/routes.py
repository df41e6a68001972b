"""Every page and action, and who may have it."""

from collections.abc import Callable
from typing import Literal, NamedTuple

from . import lessons, mail, overview, review, senders, signing
from .visit import Done, Page, Visit


class Route(NamedTuple):
    method: Literal["GET", "POST"]
    path: str
    open_to: Literal["anyone", "users", "administrator"]
    answer: Callable[[Visit], Page | Done]


ROUTES = [
    Route("GET", "/sign-in/{link}", "anyone", signing.welcome),
    Route("POST", "/sign-in/{link}", "anyone", signing.sign_in),
    Route("POST", "/sign-out", "users", signing.sign_out),
    Route("GET", "/", "users", overview.home),
    Route("GET", "/messages", "users", mail.recent),
    Route("GET", "/messages/{id}", "users", mail.message),
    Route("POST", "/messages/{id}", "users", mail.teach),
    Route("GET", "/held", "users", mail.held),
    Route("POST", "/held", "users", mail.act_on_held),
    Route("GET", "/senders", "users", senders.lists),
    Route("POST", "/senders", "users", senders.change),
    Route("GET", "/review", "administrator", review.question),
    Route("POST", "/review", "administrator", review.answer),
    Route("GET", "/lessons", "administrator", lessons.listing),
    Route("GET", "/lessons/undo", "administrator", lessons.preview),
    Route("POST", "/lessons/undo", "administrator", lessons.undo),
    Route("GET", "/thresholds", "administrator", overview.thresholds),
    Route("GET", "/check", "administrator", mail.check),
    Route("POST", "/check", "administrator", mail.check),
    Route("GET", "/activity", "administrator", signing.activity),
    Route("POST", "/activity", "administrator", signing.revoke),
]
