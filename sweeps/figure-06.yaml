# CPerb's Fig. 6: route O with 1 to 4 image routes (MulMs) or feature routes (MulFp).
# 68 runs a seed, 12 shared with table-02.
title: The number of image routes (MulMs) and feature routes (MulFp)
figure: lines
benchmark: pacs
method: cperb
keep_weights: false
rows:
  ERM: {method: erm}
  MulMs 1: {routes: [O, I], consistency: false}
  MulMs 1+cons: {routes: [O, I]}
  MulMs 2: {routes: [O, I, I], consistency: false}
  MulMs 2+cons: {routes: [O, I, I]}
  MulMs 3: {routes: [O, I, I, I], consistency: false}
  MulMs 3+cons: {routes: [O, I, I, I]}
  MulMs 4: {routes: [O, I, I, I, I], consistency: false}
  MulMs 4+cons: {routes: [O, I, I, I, I]}
  MulFp 1: {routes: [O, F], consistency: false}
  MulFp 1+cons: {routes: [O, F]}
  MulFp 2: {routes: [O, F, F], consistency: false}
  MulFp 2+cons: {routes: [O, F, F]}
  MulFp 3: {routes: [O, F, F, F], consistency: false}
  MulFp 3+cons: {routes: [O, F, F, F]}
  MulFp 4: {routes: [O, F, F, F, F], consistency: false}
  MulFp 4+cons: {routes: [O, F, F, F, F]}
