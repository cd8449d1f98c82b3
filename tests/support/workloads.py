"""Seeded page traces whose best policy is known, alone and joined into phases."""

import numpy as np


def loop(length, pages):
    return np.arange(length) % pages


def skewed(length, pages, seed=0, exponent=0.9):
    """Independent draws from a Zipf law: frequency is all that matters."""
    chances = np.arange(1, pages + 1) ** -exponent
    return np.random.default_rng(seed).choice(pages, length, p=chances / chances.sum())


def drifting(length, pages, seed=0, pace=0.1):
    """The newest pages are the popular ones: recency is all that matters."""
    behind = np.random.default_rng(seed).exponential(pages, length)
    ids = (np.arange(length) * pace - behind).astype(np.int64)
    return ids - ids.min()


def scanned(length, pages, seed=0):
    """A skewed set, interrupted by scans of pages that never come back."""
    times = np.arange(length)
    return np.where(times // (2 * pages) % 3 == 2, pages + times, skewed(length, pages, seed))


def joined(*traces):
    """One after the other, with no page in common."""
    return np.concatenate([trace + (number << 40) for number, trace in enumerate(traces)])


def phases(size, length, seed=0):
    """Four phases of ``length`` accesses, each of which favours another policy in a cache of ``size`` pages."""
    return joined(
        drifting(length, size * 3, seed, pace=0.3),
        loop(length, size * 3 // 2),
        drifting(length, size // 3, seed + 1),
        scanned(length, size * 5, seed),
    )


def sizes_of(trace, seed=0, median=100, spread=1.2):
    """A log-normal size for each access, the same for all the accesses to a page."""
    pages, places = np.unique(trace, return_inverse=True)
    return 1 + np.random.default_rng(seed).lognormal(np.log(median), spread, len(pages)).astype(np.int64)[places]


def churned(sizes, seed=0):
    """The same, but some accesses change their page's size, and some are deletions."""
    draws = np.random.default_rng(seed).random(len(sizes))
    return np.where(draws < 0.03, 0, np.where(draws < 0.06, 2 * sizes, sizes))


def redis_phases(size, seed=0):
    """A phase that favours LFU, and then one that favours LRU."""
    return joined(skewed(150 * size, 20 * size, seed), drifting(100 * size, size // 5, seed))
