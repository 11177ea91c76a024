{benchmark: demo, scale: small, keep_weights: true, seeds: 1, method: erm, steps: 4, batch_size: 8, eval_images: 32, evaluations: 1}
