"""Runs in files, and what it takes to go on with one."""
