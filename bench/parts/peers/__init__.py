"""Other runtimes, each in a process of its own, and the contest that times Pliant beside them."""
