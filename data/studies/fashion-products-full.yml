about: Article type and colour on the whole of Kaggle's Fashion Product Images.
data:
  table: $MTLBOOK_DATA/fashion-product-images/styles.csv
  images: $MTLBOOK_DATA/fashion-product-images/images
  ragged_rows: true
  skip_bad_images: true
  missing: [NA]
  min_class_count: 50
pairs: [[articleType, baseColour]]
recipe:
  preset: frozen
  image_size: [160, 120]
  width: 256
  dropout: 0.3
