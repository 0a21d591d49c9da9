"""What the scripts of bench/ import. Nothing here is meant to be run by hand."""
