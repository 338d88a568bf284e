"""Published results, rerun. Imports no numerics here, so the CLI can list the papers."""
