"""Models from three papers on what gradient training learns. They carry no certificate."""
