about: Functional classes of 2,417 yeast genes, from 103 measured features.
data: yeast
pairs: [[class1, class2], [class3, class4], [class5, class6]]
recipe: {preset: mlp}
