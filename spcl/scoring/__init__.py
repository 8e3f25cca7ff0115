"""What the scripts of several evaluations share: frozen networks, probes, predictions, leaks and flags."""
