"""The parts that pages are made of. Each result draws its own page with them."""
