# Ten steps of each method on the demo's digits. The scripts beside this file give `method` its values.
benchmark: demo
backbone: {name: wideresnet, depth: 10, width: 1}
image_size: 32
batch_size: 8
steps: 10
lr: 1e-3
eval_images: 16
evaluations: 1
keep_weights: true
grid:
  method: [erm]
