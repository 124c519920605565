"""From a model's saved outputs to accuracies under shift. Nothing here trains or knows a folder."""
