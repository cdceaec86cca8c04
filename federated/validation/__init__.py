"""Folds, model selection, scores, intervals, thresholds and calibration."""
