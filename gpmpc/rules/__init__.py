"""CART rules: extracting and checking them, advice from them, and the supervisor that acts on them."""
