"""The tangent kernel and the NNGP kernel, at finite and at infinite width."""
