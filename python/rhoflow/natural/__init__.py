"""Natural gradient for networks."""
