"""`trt-frontend bench`: this package and its peers, timed in one run on the same frames."""
