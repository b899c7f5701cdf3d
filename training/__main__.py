"""Rebuilds the built-in judge's heads, and prints how they do: python -m training"""

import argparse

from lm_eval_analogy.judge.builtin.heads import Heads
from lm_eval_analogy.judge.builtin.spec import HEADS
from training.corpus import mismatched, read_examples
from training.design import SPEC
from training.evaluate import evaluate
from training.fit import fit
from training.states import states_of

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--report", choices=["dev", "test"], default="dev")
parser.add_argument("--keep", action="store_true", help="report on the heads as they are")
args = parser.parse_args()
if not args.keep:
    examples = read_examples("train")
    examples += mismatched(examples)
    fit(examples, states_of([example.pair for example in examples])).save(HEADS, SPEC)
evaluate(Heads.load(HEADS), args.report)
