"""Where each benchmark's time goes, and how near that part comes to the rate of BLAS."""
