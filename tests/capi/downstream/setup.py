import pybind11
from Cython.Build import cythonize
from setuptools import Extension, setup

import dpplc

include = [dpplc.get_include(), pybind11.get_include()]
probit = Extension("probit", ["probit.pyx"], include_dirs=include)
native = Extension("native", ["native.cpp", "draw_weights.c"], include_dirs=include)
setup(name="probit", ext_modules=[*cythonize([probit], language_level=3), native])
