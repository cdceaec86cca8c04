import numpy as np
def forward(X, V, lo, hi):
    if X.dtype == V.dtype: return (V[:, lo:hi] @ X[:, lo:hi].T).astype(np.float64)
    return sum(V[:, a:min(hi,a+512)] @ X[:, a:min(hi,a+512)].astype(V.dtype).T for a in range(lo, hi, 512))
def backward(X, A, out, lo, hi):
    if X.dtype == A.dtype: np.matmul(A, X[:, lo:hi], out=out[:, lo:hi]); return
    for a in range(lo, hi, 512): out[:, a:min(hi,a+512)] = A @ X[:, a:min(hi,a+512)].astype(A.dtype)
