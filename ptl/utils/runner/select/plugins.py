"""nose's configuration, with the plugins that ``--user-plugins`` names."""

import importlib
import optparse
import os
import sys
from collections.abc import Iterable

from nose.config import Config
from nose.plugins.base import Plugin
from nose.plugins.manager import PluginManager

from ptl.utils.runner.errors import UsageError


def _plugin(spec: str) -> Plugin:
    module, _, name = map(str.strip, spec.partition("="))
    if not module or not name:
        raise UsageError(f"--user-plugins takes MODULE=CLASS, not {spec!r}")
    if os.getcwd() not in sys.path:
        sys.path.append(os.getcwd())
    try:
        plugin = getattr(importlib.import_module(module), name)()
    except Exception as error:
        raise UsageError(f"--user-plugins {spec}: {type(error).__name__}: {error}") from None
    if not isinstance(plugin, Plugin):
        raise UsageError(f"--user-plugins {spec}: {name} is not a nose.plugins.Plugin")
    return plugin


def nose_config(specs: Iterable[str]) -> Config:
    """Return a configuration that has these plugins enabled, and that no file has changed."""
    manager = PluginManager(plugins=list(map(_plugin, specs)))
    config = Config(plugins=manager)
    parser = optparse.OptionParser()
    manager.addOptions(parser, os.environ)
    config.options = parser.get_default_values()
    for plugin in manager:
        setattr(config.options, plugin.enableOpt, True)
        plugin.enabled = True
    manager.configure(config.options, config)
    return config
