"""Prints `trees.csv`, a made-up survey of 600 trees, with some empty cells and two typing errors."""

import numpy as np

# The diameter in cm gained per year, the greatest height in m, and the chance of dry, moist and wet soil.
SPECIES = {
    "oak": (0.55, 32, [0.3, 0.6, 0.1]),
    "pine": (0.7, 38, [0.7, 0.25, 0.05]),
    "willow": (1.3, 20, [0.02, 0.18, 0.8]),
}

random = np.random.default_rng(0)
print("tree_id,species,soil,age_years,diameter_cm,height_m")
for number in range(1, 601):
    species = str(random.choice(list(SPECIES)))
    growth, tallest, soils = SPECIES[species]
    soil = random.choice(["dry", "moist", "wet"], p=soils)
    age = 5 + round(random.gamma(4, 6 if species == "willow" else 14))
    diameter = age * growth * random.lognormal(-0.15 if soil == "dry" else 0, 0.15)
    height = tallest * (1 - np.exp(-diameter / 30)) * random.lognormal(0, 0.07)
    if number == 137:
        height *= 10  # A slipped decimal point.
    if number == 421:
        diameter /= 2.54  # Inches in place of centimetres.
    age_cell = "" if random.random() < 0.05 else age
    print(f"T{number:03},{species},{soil},{age_cell},{diameter:.1f},{height:.1f}")
