"""Gaussian-process classification. Labels are +1 and -1, and f is the latent function at the training rows.

Hyperparameters are one row: the constant, linear and Matérn variances, then each modality's length scale.
"""
