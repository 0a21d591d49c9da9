"""The results of contests, their targets, and the tables and the plot that show them."""
