"""Two exercises from the textbooks, through the library. The posts were written for this file."""

from mailfilter.bayes import Classifier

posts = Classifier()
for text, label in [
    ("my cat sleeps on the piano all day", "fine"),
    ("only an idiot would post this rubbish", "abusive"),
    ("we love the new park by the river", "fine"),
    ("shut up you useless clown", "abusive"),
    ("how do I teach my puppy to sit", "fine"),
    ("your useless advice is rubbish, idiot", "abusive"),
]:
    posts.learn(text, label)
for text in ("I love my cat", "useless idiot"):
    print(f"{text}: {posts.classify(text)}")

# Of 20 spam and 80 ham, how many hold each word.
SIZES = {"spam": 20, "ham": 80}
HOLDING = {"viagra": (4, 1), "money": (10, 14), "groceries": (0, 8), "unsubscribe": (12, 23)}
for text, alpha in [("viagra unsubscribe", 0), (" ".join(HOLDING), 0), (" ".join(HOLDING), 1)]:
    classifier = Classifier("bernoulli", alpha=alpha)
    for side, (label, size) in enumerate(SIZES.items()):
        for number in range(size):
            classifier.learn(" ".join(w for w, n in HOLDING.items() if number < n[side]), label)
    print(f"P(spam | {text}), alpha {alpha}: {classifier.probabilities(text)['spam']:.3f}")
