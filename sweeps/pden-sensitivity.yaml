# PDEN's Fig. 5. 17 runs a seed at paper scale, since every K is a stage of one run.
title: PDEN's sensitivity to its number of generators and its loss weights
figure: lines
note: The paper does not list its values of w_div; these are sdgbench's.
benchmark: digits
method: pden
baseline: K=20
rows:
  K=1: {generators: 20, stage: 1}
  K=2: {generators: 20, stage: 2}
  K=3: {generators: 20, stage: 3}
  K=4: {generators: 20, stage: 4}
  K=5: {generators: 20, stage: 5}
  K=6: {generators: 20, stage: 6}
  K=7: {generators: 20, stage: 7}
  K=8: {generators: 20, stage: 8}
  K=9: {generators: 20, stage: 9}
  K=10: {generators: 20, stage: 10}
  K=11: {generators: 20, stage: 11}
  K=12: {generators: 20, stage: 12}
  K=13: {generators: 20, stage: 13}
  K=14: {generators: 20, stage: 14}
  K=15: {generators: 20, stage: 15}
  K=16: {generators: 20, stage: 16}
  K=17: {generators: 20, stage: 17}
  K=18: {generators: 20, stage: 18}
  K=19: {generators: 20, stage: 19}
  K=20: {generators: 20, stage: 20}
  w_adv=0.02: {w_adv: 0.02}
  w_adv=0.05: {w_adv: 0.05}
  w_adv=0.08: {w_adv: 0.08}
  w_adv=0.1: {w_adv: 0.1}
  w_adv=0.13: {w_adv: 0.13}
  w_adv=0.16: {w_adv: 0.16}
  w_adv=0.2: {w_adv: 0.2}
  w_cyc=0: {w_cyc: 0}
  w_cyc=10: {w_cyc: 10}
  w_cyc=20: {w_cyc: 20}
  w_cyc=30: {w_cyc: 30}
  w_cyc=40: {w_cyc: 40}
  w_cyc=50: {w_cyc: 50}
  w_div=0: {w_div: 0}
  w_div=1: {w_div: 1}
  w_div=2: {w_div: 2}
  w_div=3: {w_div: 3}
  w_div=4: {w_div: 4}
  w_div=5: {w_div: 5}
