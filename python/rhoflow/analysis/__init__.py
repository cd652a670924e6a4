"""Questions about a network: its loss and velocity, curvature, optimality and distances."""
