# Everything here is for cimport.
