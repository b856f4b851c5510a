# Generates readers from the schemas under src/formats.
