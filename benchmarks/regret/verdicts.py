"""Ratios of mean regret, with intervals from resampling the paired seeds."""

from collections.abc import Mapping

import numpy as np

_RESAMPLES = 10_000


def resampled_means(samples: np.ndarray) -> np.ndarray:
    """Samples of one length are resampled alike, which keeps their seeds paired."""
    picks = np.random.default_rng(0).integers(len(samples), size=(_RESAMPLES, len(samples)))
    return samples[picks].mean(1)


def mean_text(samples: np.ndarray, form: str = ",.0f") -> str:
    low, high = np.quantile(resampled_means(samples), [0.025, 0.975])
    return f"{samples.mean():{form}} ({low:{form}}–{high:{form}})"


def verdict(ours: np.ndarray, rivals: Mapping[str, np.ndarray], target: float) -> list[str]:
    """Against the rival that we do worst by: its name, the ratio, the target and the result.

    A rival that has fewer seeds is compared on those.
    """
    best = max(rivals, key=lambda name: ours[: len(rivals[name])].mean() / rivals[name].mean())
    ours = ours[: len(rivals[best])]
    ratios = resampled_means(ours) / resampled_means(rivals[best])
    ratio, (low, high) = ours.mean() / rivals[best].mean(), np.quantile(ratios, [0.025, 0.975])
    result = "met" if ratio <= target else "missed"
    if low <= target <= high:
        result += ", but the interval straddles the target"
    return [best, f"{ratio:.2f} ({low:.2f}–{high:.2f})", f"{target:g}", result]
