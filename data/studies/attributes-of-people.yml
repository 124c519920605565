about: The GMTL paper's experiment on Attributes of People, with its recipe. It needs a GPU.
data: {name: attributes-of-people, download: true}
pairs: [[hat, long_sleeves], [long_hair, hat], [glasses, hat]]
methods: [nps, stn, csn]
recipe: {preset: paper}
