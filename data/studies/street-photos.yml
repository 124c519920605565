about: What people wear in 2,098 street photos (Clothing Co-Parsing), on a frozen ResNet-18.
data: street-photos
pairs: [[hat, sunglasses], [hat, shirt], [coat, hat]]
recipe:
  preset: frozen
  image_size: [384, 256]  # larger than the photos, since hats and sunglasses are small
  bands: 8
grid:
  weight_decay: [1e-4, 0.1]  # 7,680 features overfit 1,342 photos within a few epochs
