"""Augmentations of whole batches of images in [0, 1], with a draw for each image unless their module says otherwise.

Draws are made on the CPU, so a seed gives the same views on every device and no step waits for the GPU.
"""
