"""ASReview's default model, run by find_screening.py in an environment that has the `asreview` package.

It reads a file's path, starting rows and batch sizes as JSON, and prints the reading order from each start.
"""

import json
import sys

import numpy as np
import pandas as pd
from asreview import ActiveLearningCycle
from asreview.models.models import get_ai_config

path, starts, batches = json.load(sys.stdin)
frame = pd.read_csv(path)
labels = frame["label"].to_numpy()
cycle = ActiveLearningCycle.from_meta(get_ai_config()["value"])
X = cycle.transform(frame)
for read in starts:
    for batch in batches:
        if labels[read].sum() == labels.sum():
            break
        unread = np.setdiff1d(np.arange(len(labels)), read)
        read += unread[cycle.fit(X[read], labels[read]).rank(X[unread])[:batch]].tolist()
json.dump(starts, sys.stdout)
