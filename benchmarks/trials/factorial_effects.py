"""Each factor's effect and its 95% interval, by least squares on both sets: factorial_effects.py factorial.runs.csv"""

import sys

import numpy as np
import pandas as pd
from factorial import DESIGN, FACTORS
from scipy import stats

runs = pd.read_csv(sys.argv[1])
gtea = (runs.dataset == "gtea_split1").to_numpy()
on = np.array(DESIGN)[runs.variant.str[4:].astype(int)] == gtea[:, None]
design = np.c_[on - 0.5, gtea, ~gtea]
effects, squares, *_ = np.linalg.lstsq(design, runs.mAP, rcond=None)
free = len(runs) - design.shape[1]
half = stats.t.ppf(0.975, free) * np.sqrt(squares[0] / free * np.linalg.inv(design.T @ design)[0, 0])
print(pd.Series(effects[: len(FACTORS)], FACTORS).sort_values().round(1).to_string(), f"\n± {half:.1f}")
