"""Replay (Li, Chu, Langford and Wang, 2011): the mean reward where target and log agree.

A match among few candidates is likelier, so each counts by the size of its candidate set. A
randomised target's matches count by their probability, which spares the noise of drawing them.
"""

from evaluation.offline.estimators import Estimator
from evaluation.offline.estimators.ipw import snipw

ESTIMATORS = (Estimator("replay", snipw, unbiased=True, propensities="uniform"),)
