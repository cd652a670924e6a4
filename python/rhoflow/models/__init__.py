"""Networks of finite and infinite width, the layout of their parameters, and activations."""
