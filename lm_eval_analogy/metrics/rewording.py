"""Telling a rewording of the source from an analogy, whatever a judge says about it."""

import numpy as np

from lm_eval_analogy.records import Embed

_POSITION = 0.65
_YARDSTICK = (  # model-written: a source, a rewording and an analogy
    (
        "The tailor measured everyone's coat with care and went about in rags himself.",
        "Though he fitted other people's coats carefully, the tailor wore rags.",
        "The dentist saved the whole town's teeth and let her own decay.",
    ),
    (
        "A crack in the hull that nobody reports will flood the hold by morning.",
        "If no one mentions a split in the hull, the hold will be full of water at dawn.",
        "A cough that is hidden from the doctor turns into pneumonia within the week.",
    ),
    (
        "She sharpened the axe for so long that there was no daylight left for chopping.",
        "She spent so much time honing the axe that night fell before she could chop.",
        "He revised the outline until the deadline for the essay had passed.",
    ),
    (
        "The louder the rooster crowed, the surer he was that he raised the sun.",
        "As the rooster's crowing grew louder, he became convinced that he made the sun rise.",
        "With each speech, the minister grew more certain that he had caused the boom.",
    ),
    (
        "Memory is a sieve that keeps the stones and loses the gold.",
        "Like a sieve, our memory holds on to the rocks and lets the gold go.",
        "The news is a net that hauls up old boots and misses the fish.",
    ),
    (
        "They widened the road to end the jams, and twice as many cars came.",
        "The road was made wider to stop congestion, but the traffic doubled.",
        "We bought a bigger wardrobe to end the clutter, and soon owned twice the clothes.",
    ),
)


def rewording_cosine(embed: Embed) -> float:
    """The cosine with its source above which a text counts as a rewording. Embedders differ in
    scale, so it is set between what this one gives known analogies and known rewordings."""
    vectors = embed([text for row in _YARDSTICK for text in row]).reshape(len(_YARDSTICK), 3, -1)
    reworded, analogous = np.einsum("rd,rcd->c", vectors[:, 0], vectors[:, 1:]) / len(_YARDSTICK)
    return float(analogous + _POSITION * (reworded - analogous))
