"""The graph neural network, and the folder that stores a trained one."""
