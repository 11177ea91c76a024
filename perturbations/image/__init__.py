"""Augmentations of whole batches of images in [0, 1], with an independent draw for each image.

Draws are made on the CPU, so a seed gives the same views on every device and no step waits for the GPU.
"""
