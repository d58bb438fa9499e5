from Cython.Build import cythonize
from setuptools import Extension, setup

import dpplc

extension = Extension("probit", ["probit.pyx"], include_dirs=[dpplc.get_include()])
setup(name="probit", ext_modules=cythonize([extension], language_level=3))
