"""A reward for TRL's GRPOTrainer, whose dataset has the columns `prompt` and `source`."""

from itertools import groupby

from lm_eval_analogy import Scorer

scorer = Scorer()


def good_domains_reward(completions, source, **_):
    """An analogy earns 1 for a domain that it alone reached in its group, and shares it otherwise."""
    texts = iter(c if isinstance(c, str) else c[-1]["content"] for c in completions)
    groups = [(text, [next(texts) for _ in same]) for text, same in groupby(source)]
    scored = scorer(*zip(*groups, strict=True))
    return [share for group in scored for share in group.contributions["good_domains"]]


if __name__ == "__main__":
    rollouts = [
        "The dentist saved the whole town's teeth and let her own decay.",
        "Sure! Here is one:\n\nThe accountant balanced every client's books and went bankrupt.",
        "The cobbler's kids have no shoes.",
        "I'm sorry, but I can't help with that.",
    ]
    print(good_domains_reward(rollouts, ["The cobbler's children go barefoot."] * 4))
