"""Each rule of the weighted method, on made-up mail. Without its rule, each test fails."""

from random import Random

import mail
import numpy as np
import pytest

from mailfilter.bayes import self_taught
from mailfilter.bayes.pool import Pool
from mailfilter.bayes.settings import Settings
from mailfilter.bayes.weights import UNIT
from mailfilter.evaluation.protocols import Trial, prepare
from mailfilter.mail.excerpt import Excerpt
from mailfilter.sources.labelled import Item

TAG = 0.25


def samples(label, texts):
    return prepare([Item("", label, Excerpt.of_text(text)) for text in texts], Settings())


def usual(label, count, start=0, own=8, taught_as=None):
    return samples(taught_as or label, (mail.text(label, start + n, own) for n in range(count)))


def trained(ham=300, spam=300):
    trial = Trial(Settings())
    trial.learn(usual("ham", ham) + usual("spam", spam))
    return trial


def scores(trial, some):
    return np.array([result.score for result in trial.test(some)])


def errors(trial, threshold=TAG):
    """The shares of new ham that is tagged and of new spam that is missed."""
    ham, spam = (scores(trial, usual(label, 300, 5000)) for label in ("ham", "spam"))
    return np.mean(ham > threshold), np.mean(spam <= threshold)


def weights(trial, table):
    return trial.model.tables[table].rows["weight"] / UNIT


def campaign(count, like="ham", start=0):
    """Variants that each have three quarters of one text, which is mostly usual words."""
    words = [*mail.text(like, 777, own=12).split(), *(f"{c}pitch" for c in "abcdefghij")]
    picks = (Random(start + n).sample(words, len(words) * 3 // 4) for n in range(count))
    return samples("spam", map(" ".join, picks))


def test_a_lesson_weighs_only_what_brings_it_to_the_margin():
    trial = trained()
    assert 0.2 < np.mean(weights(trial, 0) == 0) < 1
    (hard,), (easy,) = usual("spam", 1, 900, own=5), usual("spam", 1, 901, own=60)
    trial.learn([hard])
    shift = trial.model.notes["shift"]
    assert scores(trial, [hard])[0] + shift == pytest.approx(1.3, abs=0.15)
    trial.learn([easy])
    assert weights(trial, 1)[-1] == 0


def test_no_lesson_weighs_over_the_cap():
    trial = trained()
    trial.learn(samples("spam", [" ".join(mail.text("ham", 1, own=0, stray=0).split()[:6])]))
    assert weights(trial, 1)[-1] == 3


def test_rehearsal_keeps_earlier_lessons_at_their_margin():
    trial = trained(ham=200, spam=20)
    for sample in usual("spam", 200, 100, own=3):
        trial.learn([sample])
    assert np.mean(scores(trial, usual("ham", 200)) + trial.model.notes["shift"] < -0.9) > 0.8


@pytest.mark.parametrize(("ham", "spam"), [(1000, 25), (25, 1000), (300, 300)])
def test_the_threshold_means_the_same_whatever_the_balance(ham, spam):
    tagged, missed = errors(trained(ham, spam))
    assert tagged < 0.03 and missed < 0.35


def test_a_small_side_that_comes_late_and_one_by_one_is_not_doubted_for_good():
    trial = trained(0, 1000)
    for sample in usual("ham", 60):
        trial.learn([sample])
    tagged, missed = errors(trial)
    assert tagged < 0.03 and missed < 0.35


def test_many_corrections_do_not_draw_the_threshold_after_them():
    trial, faint = trained(100, 100), usual("spam", 1500, 1000, own=0)
    for at in range(0, len(faint), 10):
        some = faint[at : at + 10]
        trial.learn([x for x, score in zip(some, scores(trial, some), strict=True) if score <= TAG])
    assert trial.model.sizes["spam"] > 200
    assert np.mean(scores(trial, usual("ham", 300, 5000, own=2)) > TAG) < 0.06


def test_labelling_only_what_it_is_least_sure_of_leaves_the_boundary_right():
    trial, waiting = Trial(Settings()), usual("ham", 900) + usual("spam", 300)
    waiting = Random(0).sample(waiting, len(waiting))
    pool = Pool([sample.tokens for sample in waiting])
    for _ in range(200):
        trial.learn([waiting[pool.take(trial.model)[0]]])
    assert sum(errors(trial, 0)) < 0.05 and abs(trial.model.notes["shift"]) < 0.2


def test_a_side_that_holds_only_wrong_labels_does_not_drag_the_threshold_into_the_other():
    trial = Trial(Settings())
    trial.learn(usual("ham", 600) + usual("ham", 15, 700, taught_as="spam"))
    assert errors(trial)[0] == 0


def test_mail_that_it_has_little_evidence_on_stays_unsure():
    trial, random = trained(1000, 25), Random(0)
    strange = [
        " ".join("".join(random.choices("жзиклмноп", k=6)) for _ in range(60)) for _ in range(20)
    ]
    with_a_hint = [f"{text} {mail.text('spam', n, own=60)[:20]}" for n, text in enumerate(strange)]
    found = scores(trial, samples("", strange + with_a_hint))
    assert trial.model.notes["shift"] < -TAG and abs(found).max() <= TAG


def test_a_lone_contradiction_is_doubted_and_two_that_agree_are_believed():
    trial, others = trained(), campaign(28, start=2)
    first, second = campaign(2)
    assert scores(trial, others).max() < 0
    trial.learn([first])
    assert weights(trial, 1)[-1] < 0.5
    trial.learn(usual("ham", 1, 900, own=20, taught_as="spam"))
    trial.learn([second])
    assert np.mean(scores(trial, others) > TAG) >= 0.9
    assert weights(trial, 1)[-2] < 0.5 and errors(trial)[0] < 0.02


def test_a_refit_still_believes_two_that_agree():
    trial, wrong = Trial(Settings()), usual("ham", 30, 900, own=20, taught_as="spam")
    trial.learn(usual("ham", 600) + usual("spam", 600) + wrong + campaign(2))
    assert np.mean(scores(trial, campaign(28, start=2)) > TAG) >= 0.85


def stream(trial, start, count, **options):
    for at in range(start, start + count, 50):
        trial.teach_itself(usual("ham", 50, at, **options) + usual("spam", 50, at, **options))


def test_its_own_sure_verdicts_improve_a_small_training_and_do_not_run_away():
    trial = trained(25, 25)
    before = sum(errors(trial))
    stream(trial, 100, 2500)
    assert sum(errors(trial)) < before / 2
    assert trial.model.sizes == {"ham": 25, "spam": 25} and trial.model.self_taught <= 1000
    assert max(weights(trial, 2).max(), weights(trial, 3).max()) <= 0.4


def test_it_does_not_learn_from_what_is_unsure_or_while_untrained():
    trial = trained(9, 100)
    stream(trial, 100, 100)
    assert trial.model.self_taught == 0
    trial, neither = trained(), usual("ham", 100, 1000, own=0)
    unsure = [
        x for x, score in zip(neither, scores(trial, neither), strict=True) if abs(score) < TAG
    ]
    trial.teach_itself(unsure)
    assert len(unsure) > 10 and trial.model.self_taught == 0


@pytest.mark.parametrize(("cover", "poison"), [("spam", "ham"), ("ham", "spam")])
def test_mail_that_carries_the_other_sides_words_teaches_it_nothing(cover, poison):
    trial = trained()
    texts = (f"{mail.text(cover, n, own=50)} {mail.text(poison, n, own=30)}" for n in range(400))
    crafted = samples("", texts)
    assert np.mean(abs(scores(trial, crafted)) > self_taught.SURE) > 0.5
    trial.teach_itself(crafted)
    assert trial.model.self_taught < 10


def test_a_report_takes_out_what_it_taught_itself_about_such_mail():
    trial = trained()
    stream(trial, 1000, 100)
    own = trial.model.self_taught
    alike = samples("", (f"{mail.text('ham', 777, own=4)} variant{c}" for c in "abcdefgh"))
    trial.teach_itself(alike)
    kept, new = np.count_nonzero(weights(trial, 2)), trial.model.self_taught - own
    assert new and weights(trial, 2)[-new:].any()
    trial.learn([alike[0]._replace(label="spam")])
    assert (
        not weights(trial, 2)[-new:].any() and np.count_nonzero(weights(trial, 2)) >= kept - new - 2
    )


def test_it_teaches_itself_nothing_against_a_correction_not_even_in_a_refit():
    trial = trained()
    alike = samples("ham", (f"{mail.text('spam', 778, own=7)} variant{c}" for c in "abcdefgh"))
    trial.teach_itself(alike[:4])
    assert weights(trial, 3).any()
    trial.learn(alike[:1])
    trial.teach_itself(alike[4:])
    assert scores(trial, alike[4:]).min() > self_taught.SURE and not weights(trial, 3).any()
    trial.learn(usual("ham", 100, 3000))
    assert not weights(trial, 3).any()


@pytest.mark.parametrize("size", [1, 10, 100])
def test_the_order_of_small_batches_hardly_matters(size):
    results = []
    for labels in (("ham", "spam"), ("spam", "ham")):
        trial = trained(1000, 1000)
        for label in labels:
            some = usual(label, 100, 2000, own=3)
            for at in range(0, 100, size):
                trial.learn(some[at : at + size])
        results.append(np.mean(scores(trial, usual("spam", 300, 6000, own=3)) > TAG))
    assert abs(results[0] - results[1]) < 0.1
