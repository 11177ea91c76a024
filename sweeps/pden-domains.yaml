# PDEN's Fig. 3. 2 runs, shared with pden-digits; every PDEN run stores these pictures.
title: The domains that PDEN generates
figure: generated
benchmark: digits
method: pden
seeds: 1
rows:
  Autoencoder: {generator: adain}
  STN: {generator: stn}
