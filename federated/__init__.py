"""Disease classifiers on brain connectomes, trained across sites."""
