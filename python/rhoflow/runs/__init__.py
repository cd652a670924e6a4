"""What all dynamics share: the run, its driver, steppers' interfaces, records and saving."""
