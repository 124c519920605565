about: The GMTL paper's experiment on Taskonomy's medium split, with its recipe. It needs GPUs.
data: taskonomy
pairs: [[object, scene]]
methods: [nps, stn, csn]
recipe:
  preset: paper
  csn_learning_rate: 1e-7
  stitch_learning_rate: 1e-4
