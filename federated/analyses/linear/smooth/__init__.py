"""The elastic net under a smooth loss, by L-BFGS on the sites' summed gradients."""
