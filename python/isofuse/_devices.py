from isofuse import _native
from isofuse._results import Device


def backends() -> list[str]:
    """The names of the back ends, best first, whether or not they can run here."""
    return _native.backends()


def devices(backend: str) -> list[Device]:
    """The devices of one back end. An error says why it has none here."""
    return [Device(**fields) for fields in _native.devices(backend)]
