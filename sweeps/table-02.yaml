# CPerb's Table II. Route O is trained in every row. 48 runs a seed.
title: Ablation of CPerb's routes and consistency loss
published: II
benchmark: pacs
method: cperb
ticks: {I: I, IF: IF, F: F, cons: Cons.}
rows:
  O: {routes: [O]}
  O+F: {routes: [O, F], consistency: false}
  O+I: {routes: [O, I], consistency: false}
  O+IF: {routes: [O, IF], consistency: false}
  O+I+F: {routes: [O, I, F], consistency: false}
  O+I+F+cons: {routes: [O, I, F]}
  O+I+IF: {routes: [O, I, IF], consistency: false}
  O+I+IF+cons: {routes: [O, I, IF]}
  O+IF+F: {routes: [O, IF, F], consistency: false}
  O+IF+F+cons: {routes: [O, IF, F]}
  O+I+IF+F: {routes: [O, I, IF, F], consistency: false}
  O+I+IF+F+cons: {routes: [O, I, IF, F]}
