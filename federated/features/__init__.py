"""Features that are learnt from the training subjects."""
