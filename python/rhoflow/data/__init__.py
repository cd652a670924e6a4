"""What a network learns from: data sets with their losses, populations, and tables."""
