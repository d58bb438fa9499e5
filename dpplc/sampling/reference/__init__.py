"""The paper's sampler, corrected, with none of our compiled code: to read, and to time against.

Both backends work on rows a = ±x, signed by their label. Then every z is positive, and
S_j = X_jᵀX_j and b_j = X_jᵀz_j are unchanged.
"""
