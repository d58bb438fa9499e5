"""Fitting and predicting on a Dask cluster. Nothing else in the package imports Dask."""

from dpplc.errors import import_extra

import_extra("dask", "dask", "Working on a cluster")
import_extra("distributed", "dask", "Working on a cluster")
