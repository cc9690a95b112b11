"""A back-off rule of one's own, which study.toml runs beside the built-in ones."""

from collections import deque

import numpy as np


class RecentQuantile:
    """Keeps as far from the limit as all but the risked share of the recent errors reached."""

    def __init__(self, stake):
        self.share, self.factor = stake.share, stake.held_out_quantile
        self.scores = deque(maxlen=round(10 / stake.share))

    def observe(self, score, crossed):
        self.scores.append(score)
        if len(self.scores) * self.share >= 2:
            self.factor = np.quantile(self.scores, 1 - self.share)
