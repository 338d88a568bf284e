"""The two stages of `SingleIndexRegressor`: a direction, and then a link."""
