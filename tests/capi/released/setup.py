from Cython.Build import cythonize
from setuptools import Extension, setup

extension = Extension("caller", ["caller.pyx"], include_dirs=["."])
setup(name="caller", ext_modules=cythonize([extension], include_path=["."], language_level=3))
