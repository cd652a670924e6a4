"""The dynamics that train a network: SGD, the gradient flow, Langevin and the mean field.

Each public function is in the module of its name. It checks its arguments into `SgdSettings` or
`FlowSettings`, makes a stepper from those, and hands the stepper to the driver in `runs`.
"""
