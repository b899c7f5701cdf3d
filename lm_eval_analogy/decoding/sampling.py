"""Temperature, the truncation rules and the draw, without sorting the vocabulary."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch.nn.functional import pad

from lm_eval_analogy.decoding.devices import upload
from lm_eval_analogy.decoding.randomness import Keys, derive, uniforms
from lm_eval_analogy.errors import RunError

_GROUP = 128
"""The vocabulary is searched in two stages: first groups of this many tokens, then one group."""
_NOT_FINITE = -1


def row_chunks(logits: torch.Tensor) -> Iterator[slice]:
    """Runs of rows that fit a CPU's cache, or a modest share of a GPU's memory."""
    rows = max(1, (1 << 20 if logits.is_cpu else 1 << 27) // logits.shape[1])
    return (slice(start, start + rows) for start in range(0, len(logits), rows))


def entropy(logits: torch.Tensor) -> torch.Tensor:
    """Each row's entropy in nats at temperature 1, in float32 whatever the model's precision."""
    parts = []
    for rows in row_chunks(logits):
        log_p = logits[rows].float().log_softmax(-1).clamp_(min=-1e4)  # 0 * -inf is NaN
        parts.append(-log_p.exp().mul_(log_p).sum(-1))
    return torch.cat(parts)


@dataclass(frozen=True)
class Sampler:
    """The rules apply in this order: top-n-sigma, temperature, top-k, top-p, min-p.

    Tokens that tie at a rule's boundary are all kept. Temperature 0 is greedy.
    """

    temperature: float = 1.0
    top_k: int = 0
    top_p: float = 1.0
    min_p: float = 0.0
    top_n_sigma: float = 0.0

    def draw(self, logits: torch.Tensor, rows: NDArray[np.int64], keys: Keys) -> list[int]:
        """One token for each key, from its row of `logits`. `rows` must be ascending.

        It waits for the device once, and under top-p again for each round of rejections.
        """
        tokens = []
        for chunk in row_chunks(logits):
            part = slice(*np.searchsorted(rows, [chunk.start, chunk.stop]))
            index = upload(rows[part] - chunk.start, logits.device)
            tokens.append(self._draw(logits[chunk].float(), index, keys[part]))
        drawn: list[int] = torch.cat(tokens).tolist()
        if _NOT_FINITE in drawn:
            raise RunError(
                "The model's logits are not finite. Some models, Gemma-2 among them, overflow in "
                "float16: use dtype=bfloat16 or dtype=float32. A logits processor must leave at "
                "least one token."
            )
        return drawn

    def _draw(self, logits: torch.Tensor, rows: torch.Tensor, keys: Keys) -> torch.Tensor:
        peak = logits.amax(-1, keepdim=True)
        finite = peak.isfinite()[rows, 0]
        if self.temperature == 0:
            return logits.argmax(-1)[rows].where(finite, _NOT_FINITE)
        weights = self._weights(logits - peak)
        nucleus = self.top_p * weights.sum(-1)[rows] if self.top_p < 1 else None
        if self.min_p:
            # The likeliest token weighs 1. `threshold_` keeps what is strictly above its bound.
            torch.threshold_(
                weights, float(np.nextafter(np.float32(self.min_p), np.float32(0))), 0.0
            )
        tokens = _invert_cdf(weights, rows, derive(keys, 0))
        if nucleus is not None:
            _redraw_outside(nucleus, weights[rows], tokens, keys)
        return tokens.where(finite, _NOT_FINITE)

    def _weights(self, gaps: torch.Tensor) -> torch.Tensor:
        """Unnormalised probabilities after top-n-sigma, temperature and top-k, from each logit's
        gap to its row's largest. The vocabulary is padded to whole groups."""
        kept = _at_least(gaps, -self.top_n_sigma * _sigma(gaps)) if self.top_n_sigma else None
        weights = gaps.div_(self.temperature).exp_()
        if kept is not None:
            weights.mul_(kept)
        if spare := -weights.shape[1] % _GROUP:
            weights = pad(weights, (0, spare))
        if 0 < self.top_k < weights.shape[1]:
            weights.mul_(_at_least(weights, _kth_largest(weights, self.top_k)))
        return weights


def _at_least(values: torch.Tensor, bound: torch.Tensor) -> torch.Tensor:
    """1.0 where `values >= bound`, else 0.0. Boolean masks are several times slower on a CPU."""
    return torch.ge(values, bound, out=torch.empty_like(values))


def _sigma(values: torch.Tensor) -> torch.Tensor:
    """The sample standard deviation of each row's finite values."""
    mean = values.mean(-1, keepdim=True)
    if values.is_cpu and mean.isfinite().all():  # on a GPU, to ask costs more than it saves
        deviations, count = values - mean, torch.full_like(mean, values.shape[1])
    else:
        finite = values.isfinite()
        count = finite.sum(-1, keepdim=True)
        mean = values.where(finite, 0).sum(-1, keepdim=True) / count
        deviations = (values - mean).where(finite, 0)
    return (deviations.square_().sum(-1, keepdim=True) / (count - 1).clamp(min=1)).sqrt()


def _kth_largest(weights: torch.Tensor, k: int) -> torch.Tensor:
    groups = weights.view(len(weights), -1, _GROUP)
    if k < groups.shape[1]:
        # The k largest weights all lie in the k groups with the largest maxima.
        best = groups.amax(-1).topk(k, sorted=False).indices
        weights = groups.gather(1, best[..., None].expand(-1, -1, _GROUP)).flatten(1)
    return weights.topk(k, sorted=False).values.amin(-1, keepdim=True)


def _invert_cdf(weights: torch.Tensor, rows: torch.Tensor, keys: Keys) -> torch.Tensor:
    """Pick a group of tokens by its weight, then a token within it, with a uniform for each.

    A second uniform, in place of what is left of the first, keeps the choice within a light group
    from turning on the rounding of all the groups before it.
    """
    # Apple's GPUs have no float64.
    wide = torch.float32 if weights.is_mps else torch.float64
    draws = torch.from_numpy(np.stack([uniforms(keys), uniforms(derive(keys, 0))]))
    draws = upload(draws.to(wide).clamp_(max=1 - torch.finfo(wide).eps).numpy(), weights.device)

    def pick(masses: torch.Tensor, uniform: torch.Tensor) -> torch.Tensor:
        cdf = masses.cumsum(-1, dtype=wide)
        found = torch.searchsorted(cdf, uniform[:, None] * cdf[:, -1:], right=True)
        return found[:, 0].clamp_(max=cdf.shape[1] - 1)  # a row of NaN finds nothing

    groups = weights.view(len(weights), -1, _GROUP)
    group = pick(groups.sum(-1)[rows], draws[0])
    return group * _GROUP + pick(groups[rows, group], draws[1])


def _redraw_outside(
    nucleus: torch.Tensor, weights: torch.Tensor, tokens: torch.Tensor, keys: Keys
) -> None:
    """Top-p by rejection, with one row of `weights` for each of `tokens`, which it updates.

    A token is in the nucleus if the likelier tokens weigh less than `nucleus`. If it is not, then
    neither is any less likely token, so the next draw is among the likelier ones alone.
    """
    pending = torch.arange(len(tokens), device=tokens.device)
    for attempt in itertools.count(1):
        drawn = weights.gather(1, tokens[pending, None])
        weights.mul_(torch.gt(weights, drawn, out=torch.empty_like(weights)))
        outside = np.flatnonzero((weights.sum(-1) >= nucleus[pending]).cpu())
        if not len(outside):
            return
        kept, keys = upload(outside, tokens.device), keys[outside]
        pending, weights = pending[kept], weights[kept]
        rows = torch.arange(len(pending), device=tokens.device)
        tokens[pending] = _invert_cdf(weights, rows, derive(keys, attempt))
