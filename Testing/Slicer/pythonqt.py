"""`qt` as desktop Slicer has it, over PySide6: strict where PythonQt is strict.

Properties shadow their getters, unknown attributes cannot be set, and signals are connected by
their full signature, to plain functions and methods.
"""

import inspect
from types import ModuleType

from PySide6 import QtCore, QtGui, QtWidgets

_QT_PACKAGES = ("PySide6", "Testing.Slicer.widgets")


def _is_qt(value):
    return type(value).__module__.startswith(_QT_PACKAGES) and not hasattr(
        type(value), "__members__"
    )


def wrap(value):
    if isinstance(value, list):
        return [wrap(item) for item in value]
    return Proxy(value) if _is_qt(value) else value


def unwrap(value):
    return vars(value)["_raw"] if isinstance(value, Proxy) else value


def _call(function, *arguments):
    return wrap(function(*map(unwrap, arguments)))


class Proxy:
    def __init__(self, target):
        vars(self)["_raw"] = target

    def _find_property(self, name):
        if isinstance(self._raw, QtCore.QObject):
            meta = self._raw.metaObject()
            if (index := meta.indexOfProperty("objectName" if name == "name" else name)) >= 0:
                return meta.property(index)
        return None

    def __getattr__(self, name):
        if qt_property := self._find_property(name):
            return wrap(qt_property.read(self._raw))
        method = getattr(self._raw, name)
        if isinstance(method, QtCore.SignalInstance) or not callable(method):
            raise AttributeError(f"{name}: connect signals by signature")
        return lambda *arguments: _call(method, *arguments)

    def __setattr__(self, name, value):
        qt_property = self._find_property(name)
        if not qt_property or not qt_property.write(self._raw, unwrap(value)):
            raise AttributeError(f"{name} is not a writable property of {self._raw}")

    def connect(self, signature, slot):
        signature = getattr(self._raw, "SIGNATURES", {}).get(signature, signature)
        if self._raw.metaObject().indexOfSignal(signature) < 0:
            raise ValueError(f"{self._raw} has no signal {signature}")
        if not (inspect.isfunction(slot) or inspect.ismethod(slot)):
            raise TypeError("PythonQt trims arguments only for functions and methods")
        parameters = inspect.signature(slot).parameters.values()
        if any(parameter.default is not parameter.empty for parameter in parameters):
            raise TypeError("PythonQt would overwrite this slot's default argument")
        argument_count = (
            None
            if any(parameter.kind is parameter.VAR_POSITIONAL for parameter in parameters)
            else len(parameters)
        )
        getattr(self._raw, signature.split("(")[0]).connect(
            lambda *values: slot(*values[:argument_count])
        )


class _Class:
    def __init__(self, kind):
        self._kind = kind

    def __call__(self, *arguments):
        return _call(self._kind, *arguments)

    def __getattr__(self, name):
        value = getattr(self._kind, name)
        return (lambda *arguments: _call(value, *arguments)) if callable(value) else value


def make_module(**extra):
    module = ModuleType("qt")

    def find_class(name):
        for source in (QtCore, QtGui, QtWidgets):
            if name.startswith("Q") and hasattr(source, name):
                return _Class(getattr(source, name))
        raise AttributeError(name)

    vars(module).update(
        {name: _Class(kind) for name, kind in extra.items()}, __getattr__=find_class
    )
    return module
