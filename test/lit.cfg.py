"""Each .mlir file under test/ is a lit test. The programs come from PATH."""

import os

import lit.formats

settings, driver = globals()["config"], globals()["lit_config"]
settings.name = "nncc"
settings.test_format = lit.formats.ShTest()
settings.suffixes = [".mlir"]
settings.test_source_root = os.path.dirname(__file__)
settings.test_exec_root = driver.params["output"]
