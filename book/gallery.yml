# One line for each page of the gallery, made from notebooks/report.py:
#   - {study: NAME or FOLDER, pair: [A, B]}
# A folder is relative to the book's root. `title` names the page and should name its pair,
# `small: false` keeps it out of the small build, and any other key is a parameter of the report.
- {study: waterbirds, pair: [bird, background], title: "waterbirds: bird × background (recorded)"}
- {study: waterbirds-resnet18, pair: [bird, background], title: "waterbirds on ResNet-18: bird × background (recorded)", small: false}
- {study: adult, pair: [income, sex], small: false}
- {study: street-photos, pair: [hat, sunglasses], title: "street-photos: hat × sunglasses (recorded)"}
- {study: street-photos, pair: [hat, shirt], title: "street-photos: hat × shirt (recorded)", small: false}
- {study: street-photos, pair: [coat, hat], title: "street-photos: coat × hat (recorded)", small: false}
- {study: fashion-products, pair: [article, color], title: "fashion-products: article × color (recorded)"}
- {study: waterbirds-fine-tuned, pair: [bird, background], title: "waterbirds, a demonstration of fine-tuning: bird × background (recorded)"}
- {study: garments-binary, pair: [top, outerwear]}
- {study: garments, pair: [top_left, bottom_right]}
- {study: yeast, pair: [class1, class2]}
- {study: yeast, pair: [class3, class4], small: false}
- {study: yeast, pair: [class5, class6], small: false}
