"""Flows to a tolerance: fields, the routes that integrate them, and the refinement of those."""
