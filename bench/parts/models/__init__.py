"""The models that are measured, and their inputs."""
