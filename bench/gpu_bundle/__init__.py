"""Checks and times Pliant on a GPU. Only the modules named torch_* need a package installed."""
