"""What every layer shares: argument checks, immutability, stored names, threads and progress."""
