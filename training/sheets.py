"""Prints a split as a blind, shuffled sheet, to label it again: python -m training.sheets SPLIT"""

import random
import sys
from itertools import groupby

from training.corpus import read_examples

if __name__ == "__main__":
    rng = random.Random(0)
    by_source = groupby(read_examples(sys.argv[1]), lambda example: example.source)
    for n, (source, examples) in enumerate(by_source):
        texts = [example.text for example in examples]
        print(f"S{n} {source}")
        for number, text in enumerate(rng.sample(texts, len(texts)), 1):
            print(f"  {number}. {text}")
