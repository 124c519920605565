about: A demonstration of fine-tuning, on one fold of the street photos, small enough for two cores.
data: street-photos
pairs: [[hat, sunglasses]]
methods: [nps, stn, csn]
seeds: 1
recipe:
  preset: fine-tune
  image_size: [184, 128]
  crop: [176, 120]
  epochs: 10
  patience: 3
