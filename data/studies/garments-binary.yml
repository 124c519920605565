about: Two overlapping Fashion-MNIST garments in each image, each of two unequally common classes.
data: garments-binary
pairs: [[top, outerwear]]
recipe: {preset: convnet}
