"""One network across the ranks of an MPI communicator."""
