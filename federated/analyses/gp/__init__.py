"""The Gaussian-process classifier, on one machine and across sites. docs/gp.md describes it."""

INFERENCES = {"ep": "expectation propagation", "laplace": "the Laplace approximation", "mcmc": "sampling"}
