"""What is minimised: losses, penalties and couplings, and the bound that certifies a fit."""
