import numpy as np

erf: np.ufunc
