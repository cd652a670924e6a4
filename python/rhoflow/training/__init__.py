"""The dynamics that train a network: SGD, the gradient flow, Langevin and the mean field."""
