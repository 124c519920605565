about: Two overlapping Fashion-MNIST garments in each image, with ten classes each.
data: garments
pairs: [[top_left, bottom_right]]
recipe: {preset: convnet}
