"""Rebuilds the built-in judge's heads, and prints how they do: python -m training"""

import argparse

from lm_eval_analogy.judge.builtin.heads import Heads
from lm_eval_analogy.judge.builtin.spec import HEADS
from training.corpus import Example, mismatched, read_examples, thinned
from training.design import SPEC
from training.evaluate import evaluate
from training.fit import fit
from training.states import states_of

parser = argparse.ArgumentParser(description=__doc__)
mode = parser.add_mutually_exclusive_group()
mode.add_argument("--dev", action="store_true", help="hold out dev, report on it, and save nothing")
mode.add_argument("--keep", action="store_true", help="report on the heads as they are")
args = parser.parse_args()


def fitted(further: list[Example]) -> Heads:
    examples = thinned(read_examples("train"))
    examples += mismatched(examples) + further
    return fit(examples, states_of([example.pair for example in examples]))


if args.dev:
    evaluate(fitted([]), "dev")
else:
    if not args.keep:
        fitted(read_examples("dev")).save(HEADS, SPEC)
    evaluate(Heads.load(HEADS), "test")
