about: >-
  Article type and colour of 9,439 catalogue photos, on a frozen ResNet-18. They are a subset of
  Kaggle's Fashion Product Images, and not a random one.
data:
  table: $MTLBOOK_DATA/fashion-products/labels.csv
  images: $MTLBOOK_DATA/fashion-products/images
  min_class_count: 50
pairs: [[article, color]]
recipe:
  preset: frozen
  image_size: [160, 120]
  width: 256
  dropout: 0.3
