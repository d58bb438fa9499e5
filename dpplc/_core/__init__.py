"""Compiled kernels. Private: the supported C surface is ``dpplc.capi``."""
