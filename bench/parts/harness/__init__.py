"""What every script needs: options, the `pliant` program, comparing, timing and printing."""
