"""The kernels that users write: their translation to IR, their launches, and their operators."""
