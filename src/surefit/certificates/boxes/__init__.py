"""Branch and bound on the price, over boxes on the faces of a cube."""
